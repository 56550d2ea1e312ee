#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>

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

// One GPU as one JavaScript thread uses it: a stream, a memory pool and the libraries' handles. All work goes on the
// one stream, so memory that is freed may be handed out again at once.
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
  // Gives the pool's unused memory back to the driver.
  void Trim();
  uint64_t Reserved() const;

  void Synchronize() const;
  // For destructors: waits for queued work, which may still need what they destroy, and ignores errors.
  void Drain() const noexcept;

 private:
  Owned<CUcontext> context_;
  Owned<CUstream> stream_;
  Owned<CUmemoryPool> pool_;
  Owned<cublasLtHandle_t> cublasLt_;
  Owned<cudnnHandle_t> cudnn_;
  std::unordered_set<CUdeviceptr> allocated_;
};

}  // namespace sinter
