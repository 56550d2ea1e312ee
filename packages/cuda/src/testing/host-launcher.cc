// An addon for tests: memory with a guard page after it, and a launcher for kernels built with host-shim.h.

#include <dlfcn.h>
#include <node_api.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>
#include <cstring>

namespace {

struct HostThread {
  unsigned thread, block, threads, blocks;
  void (*barrier)(bool wholeBlock);
};
using Entry = void (*)(HostThread*, const int64_t*);

constexpr size_t kPage = 4096, kStack = 256 << 10, kMaxThreads = 1024, kWarp = 32;

enum Stop { kUnstarted, kWarpBarrier, kBlockBarrier, kFinished, kDiverged };

// The compiler's own setjmp switches between fibres, since swapcontext makes a system call each time.
struct Fibre {
  void* place[5];
  Stop stop;
};

HostThread state;
Entry entry;
const int64_t* words;
void* scheduler[5];
Fibre fibres[kMaxThreads];
char stacks[kMaxThreads][kStack];

[[gnu::noinline]] void JumpTo(void** place) { __builtin_longjmp(place, 1); }

[[gnu::noinline]] void Suspend(Stop stop) {
  fibres[state.thread].stop = stop;
  if (!__builtin_setjmp(fibres[state.thread].place)) JumpTo(scheduler);
}

void Barrier(bool wholeBlock) { Suspend(wholeBlock ? kBlockBarrier : kWarpBarrier); }

// A fibre is made once, and serves its thread in every block.
void RunFibre() {
  for (;;) {
    entry(&state, words);
    Suspend(kFinished);
  }
}

[[gnu::noinline]] void Resume(unsigned thread) {
  state.thread = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (fibres[thread].stop != kUnstarted) JumpTo(fibres[thread].place);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {stacks[thread], 0, kStack};
  makecontext(&start, RunFibre, 0);
  setcontext(&start);
}

// Runs a warp up to the block's next barrier. Changing direction exposes a read that relies on the order of threads.
Stop RunWarp(unsigned first, bool rising) {
  for (;; rising = !rising) {
    for (unsigned i = 0; i < kWarp; ++i) Resume(first + (rising ? i : kWarp - 1 - i));
    for (unsigned i = 1; i < kWarp; ++i) {
      if (fibres[first + i].stop != fibres[first].stop) return kDiverged;
    }
    if (fibres[first].stop != kWarpBarrier) return fibres[first].stop;
  }
}

// Returns false if only some of the threads reached a barrier.
bool RunBlockWithBarriers(unsigned threads) {
  for (bool rising = true;; rising = !rising) {
    unsigned finished = 0, waiting = 0;
    for (unsigned i = 0; i < threads; i += kWarp) {
      const Stop stop = RunWarp(rising ? i : threads - kWarp - i, rising);
      finished += stop == kFinished ? kWarp : 0;
      waiting += stop == kBlockBarrier ? kWarp : 0;
    }
    if (finished == threads) return true;
    if (waiting == threads) continue;
    for (Fibre& fibre : fibres) fibre.stop = kUnstarted;
    return false;
  }
}

struct Call {
  Call(napi_env env, napi_callback_info info) : env(env) {
    size_t count = 6;
    napi_get_cb_info(env, info, &count, values, nullptr, nullptr);
  }
  int64_t Integer(int index) const {
    int64_t value = 0;
    napi_get_value_int64(env, values[index], &value);
    return value;
  }
  void* Array(int index, size_t* length = nullptr) const {
    void* data = nullptr;
    napi_get_typedarray_info(env, values[index], nullptr, length, &data, nullptr, nullptr);
    return data;
  }
  napi_value Return(int64_t value) const {
    napi_value result;
    napi_create_int64(env, value, &result);
    return result;
  }

  napi_env env;
  napi_value values[6];
};

size_t RoundUp(size_t bytes, size_t to) { return (bytes + to - 1) / to * to; }

// allocate(bytes): the address of memory that ends within 15 bytes of a page that cannot be touched.
napi_value Allocate(napi_env env, napi_callback_info info) {
  Call call(env, info);
  size_t bytes = RoundUp(call.Integer(0), 16), mapped = RoundUp(bytes, kPage);
  char* start =
      static_cast<char*>(mmap(nullptr, mapped + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + mapped, kPage, PROT_NONE);
  std::memset(start, 0xff, mapped);
  return call.Return(reinterpret_cast<int64_t>(start + mapped - bytes));
}

// free(address, bytes): any later access faults.
napi_value Free(napi_env env, napi_callback_info info) {
  Call call(env, info);
  void* start = reinterpret_cast<void*>(call.Integer(0) / kPage * kPage);
  mmap(start, RoundUp(call.Integer(1), kPage), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  return nullptr;
}

// copy(address, bytes: Uint8Array, toAddress: 0 | 1)
napi_value Copy(napi_env env, napi_callback_info info) {
  Call call(env, info);
  size_t length = 0;
  void *address = reinterpret_cast<void*>(call.Integer(0)), *data = call.Array(1, &length);
  if (length > 0) std::memcpy(call.Integer(2) ? address : data, call.Integer(2) ? data : address, length);
  return nullptr;
}

// find(library, symbol): both are zero-terminated Uint8Arrays.
napi_value Find(napi_env env, napi_callback_info info) {
  Call call(env, info);
  void* library = dlopen(static_cast<char*>(call.Array(0)), RTLD_NOW);
  return call.Return(reinterpret_cast<int64_t>(library ? dlsym(library, static_cast<char*>(call.Array(1))) : nullptr));
}

// launch(entry, blocks, threads, arguments: BigInt64Array, hasBarriers: 0 | 1)
napi_value Launch(napi_env env, napi_callback_info info) {
  Call call(env, info);
  entry = reinterpret_cast<Entry>(call.Integer(0));
  words = static_cast<int64_t*>(call.Array(3));
  unsigned blocks = call.Integer(1), threads = call.Integer(2);
  bool hasBarriers = call.Integer(4);
  for (state = {0, 0, threads, blocks, Barrier}; state.block < blocks; ++state.block) {
    if (!hasBarriers) {
      for (state.thread = 0; state.thread < threads; ++state.thread) entry(&state, words);
    } else if (!RunBlockWithBarriers(threads)) {
      napi_throw_error(env, nullptr, "some threads of a block skipped a barrier");
      break;
    }
  }
  return nullptr;
}

}  // namespace

NAPI_MODULE_INIT() {
  auto define = [&](const char* name, napi_callback callback) {
    napi_value function;
    napi_create_function(env, name, NAPI_AUTO_LENGTH, callback, nullptr, &function);
    napi_set_named_property(env, exports, name, function);
  };
  define("allocate", Allocate);
  define("free", Free);
  define("copy", Copy);
  define("find", Find);
  define("launch", Launch);
  return exports;
}
