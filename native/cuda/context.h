#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "owned.h"

namespace sinter {

struct DeviceInfo {
  std::string name;
  int major = 0;
  int minor = 0;
  size_t memory = 0;
};

int CountDevices();
DeviceInfo DescribeDevice(int index);

// One GPU as one JavaScript thread uses it: a stream and the libraries' handles. All work goes on the one stream, so
// memory that is freed may be handed out again at once. The memory pool is the process's, so that one limit covers all.
class Context {
 public:
  explicit Context(int index);
  ~Context();

  // Makes the GPU current on the calling thread.
  void Enter() const;
  CUcontext handle() const { return context_.get(); }
  CUstream stream() const { return stream_.get(); }
  cublasLtHandle_t cublasLt();
  cudnnHandle_t cudnn();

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
  struct Pool;
  static std::shared_ptr<Pool> PoolOf(CUdevice device);

  Owned<CUcontext> context_;
  Owned<CUstream> stream_;
  std::shared_ptr<Pool> pool_;
  Owned<cublasLtHandle_t> cublasLt_;
  Owned<cudnnHandle_t> cudnn_;
  std::map<CUdeviceptr, size_t> allocated_;
};

}  // namespace sinter
