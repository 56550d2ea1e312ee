#include "context.h"

#include <atomic>
#include <limits>
#include <map>
#include <mutex>
#include <stdexcept>

#include "jobs.h"

namespace sinter {
namespace {

CUdevice DeviceAt(int index) {
  CUdevice device = 0;
  Check(Driver().cuDeviceGet(&device, index), "finding the GPU");
  return device;
}

}  // namespace

int CountDevices() {
  int count = 0;
  Check(Driver().cuDeviceGetCount(&count), "counting GPUs");
  return count;
}

DeviceInfo DescribeDevice(int index) {
  const char* action = "describing the GPU";
  CUdevice device = DeviceAt(index);
  DeviceInfo info;
  char name[256] = {};
  Check(Driver().cuDeviceGetName(name, sizeof name - 1, device), action);
  auto get = [&](CUdevice_attribute attribute) {
    int value = 0;
    Check(Driver().cuDeviceGetAttribute(&value, attribute, device), action);
    return value;
  };
  info.numbers = {
      {"architecture",
       10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)},
      {"multiprocessors", get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)},
      {"threadsPerMultiprocessor", get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)},
      {"sharedMemoryPerMultiprocessor", get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)},
      {"sharedMemoryPerBlock", get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)},
      {"l2Cache", get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)},
  };
  info.flags = {
      {"pools", get(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0},
      {"integrated", get(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0},
      {"tcc", get(CU_DEVICE_ATTRIBUTE_TCC_DRIVER) != 0},
  };
  Check(Driver().cuDeviceTotalMem(&info.memory, device), action);
  info.name = name;
  return info;
}

struct Context::Pool {
  // Made when the first context asks for it, and then never changed. `pooled` says so to the other contexts.
  Owned<CUmemoryPool> handle;
  std::atomic<bool> pooled{false};
  std::atomic<size_t> keep{0};
  // What the contexts without pools have from the driver.
  std::atomic<uint64_t> plainBytes{0};
  std::shared_mutex captures;
};

std::shared_ptr<Context::Pool> Context::PoolOf(CUdevice device, bool pooled) {
  // Never destroyed, since a worker may still be opening a GPU while the process exits.
  static auto& mutex = *new std::mutex;
  static auto& pools = *new std::map<CUdevice, std::weak_ptr<Pool>>;
  std::lock_guard lock(mutex);
  std::shared_ptr<Pool> pool = pools[device].lock();
  if (!pool) pools[device] = pool = std::make_shared<Pool>();
  if (!pooled || pool->pooled) return pool;

  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device;
  auto handle = Make("creating a memory pool", Driver().cuMemPoolDestroy, Driver().cuMemPoolCreate, &properties);
  // By default a pool gives its memory back at every synchronisation.
  cuuint64_t keep = std::numeric_limits<cuuint64_t>::max();
  Check(Driver().cuMemPoolSetAttribute(handle.get(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep),
        "creating a memory pool");
  pool->handle = std::move(handle);
  pool->pooled = true;
  return pool;
}

std::shared_ptr<Context> Context::Open(int index, Options options) {
  return {new Context(index, options), [](Context* context) { Dispose([context] { delete context; }); }};
}

Context::Context(int index, Options options) : options_(options) {
  CUdevice device = DeviceAt(index);
  CUcontext context = nullptr;
  Check(Driver().cuDevicePrimaryCtxRetain(&context, device), "opening the GPU");
  context_ = Owned<CUcontext>(context, [device](CUcontext) { Driver().cuDevicePrimaryCtxRelease(device); });
  Enter();
  main_ = std::make_unique<Stream>();
  pool_ = PoolOf(device, options.pools);
}

Context::~Context() {
  Drain();
  for (const auto& [address, bytes] : allocated_) Release(address, bytes);
  Drain();
  if (options_.pools) Driver().cuMemPoolTrimTo(pool_->handle.get(), pool_->keep);
  std::lock_guard lock(pool_->captures);
  sideStreams_.clear();
  cublasLt_.reset();
  main_.reset();
}

void Context::Enter() const { Check(Driver().cuCtxSetCurrent(context_.get()), "selecting the GPU"); }

cublasLtHandle_t Context::cublasLt() {
  std::lock_guard lock(cublasLtMutex_);
  if (!cublasLt_) cublasLt_ = Make("starting cuBLASLt", CublasLt().cublasLtDestroy, CublasLt().cublasLtCreate);
  return cublasLt_.get();
}

void Context::AvoidAlgorithms(std::vector<int64_t> ids) {
  std::lock_guard lock(mutex_);
  avoided_ = std::move(ids);
}

std::vector<int64_t> Context::AvoidedAlgorithms() {
  std::lock_guard lock(mutex_);
  return avoided_;
}

std::shared_ptr<Stream> Context::BorrowSideStream() {
  std::unique_ptr<Stream> stream;
  if (std::lock_guard lock(mutex_); !sideStreams_.empty()) {
    stream = std::move(sideStreams_.back());
    sideStreams_.pop_back();
  }
  if (!stream) stream = std::make_unique<Stream>();
  std::shared_ptr<Stream> borrowed(stream.release(), [this](Stream* returned) {
    std::lock_guard lock(mutex_);
    sideStreams_.emplace_back(returned);
  });
  if (main_->hasCudnn()) borrowed->cudnn();
  return borrowed;
}

std::shared_lock<std::shared_mutex> Context::LockForCapture() const { return std::shared_lock(pool_->captures); }

void Context::DisposeLater(std::shared_ptr<Context> context, std::shared_ptr<void> object) {
  std::unique_lock lock(context->mutex_);
  context->retired_.push_back(std::move(object));
  bool first = context->retired_.size() == 1;
  lock.unlock();
  if (first) Dispose([context] { context->DisposeOfRetired(); });
}

void Context::DisposeOfRetired() {
  std::vector<std::shared_ptr<void>> retired;
  {
    std::lock_guard lock(mutex_);
    retired.swap(retired_);
  }
  Drain();
  for (auto& object : retired) {
    if (IsExiting()) {
      // Left for the system to take back.
      new auto(std::move(retired));
      return;
    }
    std::lock_guard lock(pool_->captures);
    object.reset();
  }
}

CUdeviceptr Context::Allocate(size_t bytes) {
  CUdeviceptr address = 0;
  CUresult status = options_.pools ? Driver().cuMemAllocFromPoolAsync(&address, bytes, pool_->handle.get(), stream())
                                   : Driver().cuMemAlloc(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) return 0;
  Check(status, "allocating GPU memory");
  allocated_[address] = bytes;
  if (!options_.pools) pool_->plainBytes += bytes;
  return address;
}

void Context::Free(CUdeviceptr address) {
  auto allocation = allocated_.extract(address);
  if (!allocation) throw std::invalid_argument("that address is not allocated");
  Check(Release(address, allocation.mapped()), "freeing GPU memory");
}

CUresult Context::Release(CUdeviceptr address, size_t bytes) {
  if (options_.pools) return Driver().cuMemFreeAsync(address, stream());
  Drain();
  pool_->plainBytes -= bytes;
  std::lock_guard lock(pool_->captures);
  return Driver().cuMemFree(address);
}

CUdeviceptr Context::Checked(CUdeviceptr address, size_t bytes) const {
  if (bytes == 0) return address;
  auto after = allocated_.upper_bound(address);
  if (after == allocated_.begin() || address + bytes > std::prev(after)->first + std::prev(after)->second) {
    throw std::invalid_argument("those bytes are not allocated");
  }
  return address;
}

void Context::Trim(size_t keep) {
  pool_->keep = keep;
  Synchronize();
  if (options_.pools) Check(Driver().cuMemPoolTrimTo(pool_->handle.get(), keep), "trimming the pool");
}

uint64_t Context::Reserved() const {
  cuuint64_t bytes = 0;
  if (pool_->pooled) {
    Check(Driver().cuMemPoolGetAttribute(pool_->handle.get(), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes),
          "sizing the pool");
  }
  return bytes + pool_->plainBytes;
}

size_t Context::Available() const {
  size_t available = 0, total = 0;
  Check(Driver().cuMemGetInfo(&available, &total), "asking for the GPU's free memory");
  return available;
}

void Context::Synchronize() const { Check(Driver().cuStreamSynchronize(stream()), "waiting for the GPU"); }

void Context::CheckHealth() const {
  CUresult status = Driver().cuStreamQuery(stream());
  if (status != CUDA_ERROR_NOT_READY) Check(status, "checking the GPU");
}

void Context::Drain() const noexcept {
  Driver().cuCtxSetCurrent(context_.get());
  Driver().cuStreamSynchronize(stream());
}

}  // namespace sinter
