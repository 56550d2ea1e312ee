#pragma once

#include <mutex>

#include "owned.h"

namespace sinter {

// A stream, and the cuDNN handle that queues on it. One thread at a time may queue work.
class Stream {
 public:
  CUstream handle() const { return stream_.get(); }

  // The first call is slow, and must not come while the stream is being captured.
  cudnnHandle_t cudnn() {
    std::lock_guard lock(mutex_);
    if (!cudnn_) {
      auto created = Make("starting cuDNN", Cudnn().cudnnDestroy, Cudnn().cudnnCreate);
      Check(Cudnn().cudnnSetStream(created.get(), handle()), "giving cuDNN its stream");
      cudnn_ = std::move(created);
    }
    return cudnn_.get();
  }

  bool hasCudnn() {
    std::lock_guard lock(mutex_);
    return cudnn_ != nullptr;
  }

 private:
  Owned<CUstream> stream_ =
      Make("creating a stream", Driver().cuStreamDestroy, Driver().cuStreamCreate, CU_STREAM_NON_BLOCKING);
  std::mutex mutex_;
  Owned<cudnnHandle_t> cudnn_;
};

}  // namespace sinter
