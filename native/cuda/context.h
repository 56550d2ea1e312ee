#pragma once

#include <cstdint>
#include <map>
#include <shared_mutex>
#include <string>
#include <vector>

#include "stream.h"

namespace sinter {

struct DeviceInfo {
  std::string name;
  size_t memory = 0;
  // By the names that native/src/cuda.ts gives them.
  std::map<std::string, int> numbers;
  std::map<std::string, bool> flags;
};

int CountDevices();
DeviceInfo DescribeDevice(int index);

// One GPU as one JavaScript thread uses it: streams and the libraries' handles. All work runs on the main stream, so
// memory that is freed may be handed out again at once. The memory pool is the process's, so that one limit covers all.
// Only the JavaScript thread allocates, and queues work on the main stream.
class Context {
 public:
  struct Options {
    // Without it, each allocation comes straight from the driver, and freeing one waits for the GPU.
    bool pools = true;
    // Whether copies ask for pinned memory.
    bool pinned = true;
  };

  static std::shared_ptr<Context> Open(int index, Options options);
  ~Context();

  // Makes the GPU current on the calling thread.
  void Enter() const;
  CUcontext handle() const { return context_.get(); }
  Stream& main() const { return *main_; }
  CUstream stream() const { return main_->handle(); }
  const Options& options() const { return options_; }
  cublasLtHandle_t cublasLt();
  // The ids of the algorithms that cuBLASLt's searches are to pass over.
  void AvoidAlgorithms(std::vector<int64_t> ids);
  std::vector<int64_t> AvoidedAlgorithms();

  // A stream for a job to plan and capture on, which has a cuDNN handle if the main one does. Nothing runs on it.
  std::shared_ptr<Stream> BorrowSideStream();
  // Unloading kernels and closing libraries wait for the whole GPU, which spoils any thread's capture on it. So they
  // take turns with captures.
  std::shared_lock<std::shared_mutex> LockForCapture() const;
  // Destroys `object` on another thread, after the work that is queued now, which may still need it.
  static void DisposeLater(std::shared_ptr<Context> context, std::shared_ptr<void> object);

  // Returns 0 if the GPU has too little memory.
  CUdeviceptr Allocate(size_t bytes);
  void Free(CUdeviceptr address);
  // Gives `address`, or throws unless `bytes` from there lie within one allocation.
  CUdeviceptr Checked(CUdeviceptr address, size_t bytes) const;
  // Gives the pool's unused memory back to the driver, but for `keep` bytes, which also outlast any context's end.
  void Trim(size_t keep);
  // The bytes that the pool has from the driver, and those that the driver has left.
  uint64_t Reserved() const;
  size_t Available() const;

  void Synchronize() const;
  // Throws if the GPU has had a fatal error. It does not wait.
  void CheckHealth() const;
  // For destructors: waits for queued work, which may still need what they destroy, and ignores errors.
  void Drain() const noexcept;

 private:
  Context(int index, Options options);
  void DisposeOfRetired();
  CUresult Release(CUdeviceptr address, size_t bytes);

  struct Pool;
  static std::shared_ptr<Pool> PoolOf(CUdevice device, bool pooled);

  Options options_;
  Owned<CUcontext> context_;
  std::shared_ptr<Pool> pool_;
  std::unique_ptr<Stream> main_;
  std::map<CUdeviceptr, size_t> allocated_;
  std::mutex cublasLtMutex_;
  Owned<cublasLtHandle_t> cublasLt_;
  // Guards the lists.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Stream>> sideStreams_;
  std::vector<std::shared_ptr<void>> retired_;
  std::vector<int64_t> avoided_;
};

// The same object, whose last owner may be any thread, and never waits for its destructor.
template <typename T>
std::shared_ptr<T> DisposedLater(std::shared_ptr<Context> context, std::shared_ptr<T> object) {
  T* plain = object.get();
  if (!plain) return nullptr;
  return {plain, [context = std::move(context), object = std::move(object)](T*) mutable {
            Context::DisposeLater(std::move(context), std::move(object));
          }};
}

}  // namespace sinter
