// A fake of the driver and of each of NVIDIA's libraries, as the STUB_* variables describe them. It has memory and
// copies it, but its kernels compute nothing. stub-build.mjs adds the other functions, which succeed and do nothing.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kOutOfMemory = 2, kNoDevice = 100, kNotSupported = 801;
constexpr size_t kMemory = size_t{8} << 30;
// In the order of NVRTC's releases. 12.4 knows the first six, and 12.9 all.
constexpr int kArchitectures[] = {75, 80, 86, 87, 89, 90, 100, 120, 121};

long long Given(const char* variable) { return std::atoll(std::getenv(variable)); }
int KnownArchitectures() { return Given("STUB_NVRTC") < 12090 ? 6 : 9; }

size_t pooled = 0, pinned = 0;

// A block starts with its size, and is aligned as the GPU's are.
struct Header {
  void* allocation;
  size_t bytes;
};

int Allocate(void** address, size_t bytes, size_t* total = nullptr) {
  void* allocation = std::malloc(bytes + 512);
  if (!allocation) return kOutOfMemory;
  *address = reinterpret_cast<void*>((reinterpret_cast<uintptr_t>(allocation) + 511) / 256 * 256);
  static_cast<Header*>(*address)[-1] = {allocation, bytes};
  if (total) __atomic_add_fetch(total, bytes, __ATOMIC_SEQ_CST);
  return 0;
}

int Free(void* address, size_t* total = nullptr) {
  Header header = static_cast<Header*>(address)[-1];
  if (total) __atomic_sub_fetch(total, header.bytes, __ATOMIC_SEQ_CST);
  return std::free(header.allocation), 0;
}

// PTX, or else an ELF file with no sections.
struct Program {
  char code[64];
  bool isPtx;
};

struct Algorithm {
  uint64_t id, rest[11];
};

}  // namespace

extern "C" {

int cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible && !*visible ? kNoDevice : 0;
}

int cuGetErrorName(int status, const char** name) {
  *name = status == kNoDevice ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_NOT_SUPPORTED";
  return 0;
}

int cuGetErrorString(int, const char** meaning) { return *meaning = "a stub", 0; }
int cuDriverGetVersion(int* version) { return *version = Given("STUB_DRIVER"), 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int, int) { return std::strcpy(name, "Stub GPU"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = kMemory, 0; }
int cuMemGetInfo_v2(size_t* available, size_t* total) { return *available = kMemory - pooled, *total = kMemory, 0; }

int cuDeviceGetAttribute(int* value, int which, int) {
  enum { kIntegrated = 18, kMajor = 75, kMinor = 76, kSharedMemory = 97, kPools = 115, kMultiprocessors = 16 };
  *value = which == kMajor             ? Given("STUB_CARD") / 10
           : which == kMinor           ? Given("STUB_CARD") % 10
           : which == kPools           ? Given("STUB_CLAIMS_POOLS")
           : which == kIntegrated      ? Given("STUB_INTEGRATED")
           : which == kSharedMemory    ? 99 << 10
           : which == kMultiprocessors ? 40
                                       : 0;
  return 0;
}

int cuMemPoolCreate(void** pool, const void*) { return *pool = &pooled, Given("STUB_POOLS") ? 0 : kNotSupported; }
int cuMemPoolGetAttribute(void*, int, uint64_t* bytes) { return *bytes = pooled, 0; }
int cuMemAllocFromPoolAsync(void** address, size_t bytes, void* pool, void*) {
  return pool ? Allocate(address, bytes, &pooled) : kNotSupported;
}
int cuMemFreeAsync(void* address, void*) { return Given("STUB_POOLS") ? Free(address, &pooled) : kNotSupported; }
int cuMemAlloc_v2(void** address, size_t bytes) { return Allocate(address, bytes); }
int cuMemFree_v2(void* address) { return Free(address); }
int cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return pinned + bytes > size_t(Given("STUB_PINNED")) ? kOutOfMemory : Allocate(address, bytes, &pinned);
}
int cuMemFreeHost(void* address) { return Free(address, &pinned); }
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void*) { return std::memcpy(to, from, bytes), 0; }
int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, void*) { return std::memcpy(to, from, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void*) { return std::memcpy(to, from, bytes), 0; }

int cuModuleLoadData(void**, const char* code) {
  std::fprintf(stderr, "stub: loaded %s\n", *code == '/' ? code + 2 : "machine code");
  return std::fflush(stderr);
}

int nvrtcVersion(int* major, int* minor) {
  return *major = Given("STUB_NVRTC") / 1000, *minor = Given("STUB_NVRTC") % 1000 / 10, 0;
}
const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_INVALID_OPTION"; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = KnownArchitectures(), 0; }
int nvrtcGetSupportedArchs(int* all) { return std::memcpy(all, kArchitectures, KnownArchitectures() * sizeof *all), 0; }
int nvrtcCreateProgram(void** program) { return *program = std::calloc(1, sizeof(Program)), 0; }
int nvrtcDestroyProgram(void** program) { return std::free(*program), 0; }

int nvrtcCompileProgram(Program* program, int, const char* const* options) {
  const char* target = std::strchr(options[0], '=') + 1;
  program->isPtx = *target == 'c';
  std::snprintf(program->code, sizeof program->code, program->isPtx ? "//PTX for %s" : "\177ELF", target);
  return std::atoi(std::strchr(target, '_') + 1) > kArchitectures[KnownArchitectures() - 1];
}

int nvrtcGetCUBINSize(Program* program, size_t* bytes) { return *bytes = program->isPtx ? 0 : sizeof program->code, 0; }
int nvrtcGetPTXSize(Program* program, size_t* bytes) { return *bytes = sizeof program->code, 0; }
int nvrtcGetCUBIN(Program* program, char* code) { return std::memcpy(code, program->code, sizeof program->code), 0; }
int nvrtcGetPTX(Program* program, char* code) { return nvrtcGetCUBIN(program, code); }

size_t cublasLtGetVersion() { return Given("STUB_CUBLAS"); }

// It likes algorithm 66 best, and then 21.
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int limit, Algorithm* found,
                                   int* count) {
  for (*count = 0; *count < limit && *count < 2; ++*count) found[*count] = {*count == 0 ? 66u : 21u, {}};
  return 0;
}

int cublasLtMatmulAlgoConfigGetAttribute(const Algorithm* algorithm, int which, void* value, size_t bytes, size_t*) {
  return std::memcpy(value, which == 0 ? &algorithm->id : algorithm->rest, bytes), 0;
}

size_t cudnnGetVersion() { return Given("STUB_CUDNN"); }
size_t cudnnGetCudartVersion() { return Given("STUB_CUDNN_CUDA"); }
const char* cudnnGetErrorString(int) { return "CUDNN_STATUS_NOT_INITIALIZED"; }
int cudnnCreate(void**) { return 1001; }
}
