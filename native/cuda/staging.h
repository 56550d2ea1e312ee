#pragma once

#include <list>

#include "context.h"

namespace sinter {

// Copies between ordinary host memory and the GPU, through pinned blocks that are used again. Where the driver
// pins no more, a block is ordinary memory, with which a copy is slower and may wait for the stream.
class Staging {
 public:
  struct Block {
    Owned<void*> memory;
    size_t capacity;
    // Recorded after the last copy that uses the block.
    Owned<CUevent> idle;
  };

  // A copy from the GPU that has been queued.
  struct Download {
    Block block;
    size_t bytes;
  };

  Staging(std::shared_ptr<Context> context, CUstream stream) : context_(std::move(context)), stream_(stream) {}
  ~Staging() { context_->Drain(); }

  // Whether any of the process's has had to do without pinned memory.
  static bool WasRefusedPinning();

  // Returns once `data` has been read, which may be long before the GPU has it.
  void Upload(CUdeviceptr address, const char* data, size_t bytes);
  Download BeginDownload(CUdeviceptr address, size_t bytes);
  // Blocks unless the stream has passed the download.
  void FinishDownload(Download download, char* into);

 private:
  Block Acquire(size_t bytes);
  void Recycle(Block block);

  std::shared_ptr<Context> context_;
  CUstream stream_;
  // Oldest first.
  std::list<Block> spare_;
  size_t spareBytes_ = 0;
};

}  // namespace sinter
