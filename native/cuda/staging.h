#pragma once

#include <list>
#include <set>
#include <vector>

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

  struct Range {
    CUdeviceptr address;
    size_t bytes;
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
  // As `Upload`, for a thread that may wait for the stream. Pinning takes longer than copying, so the first copy of
  // each size, which is often the only one, goes through small blocks.
  void UploadPatiently(CUdeviceptr address, const char* data, size_t bytes);
  // The ranges arrive one after another, in one block.
  Download BeginDownload(const std::vector<Range>& ranges);
  static bool IsDone(const Download& download);
  // Blocks unless the stream has passed the download. The first `bytes` go to `into`, and any others to `rest`.
  void FinishDownload(Download download, char* into, size_t bytes, char* rest);
  // Returns once all has arrived, a segment at a time.
  void DownloadNow(CUdeviceptr address, char* into, size_t bytes);

 private:
  Block Acquire(size_t bytes);
  void Recycle(Block block);

  std::shared_ptr<Context> context_;
  CUstream stream_;
  // Oldest first.
  std::list<Block> spare_;
  size_t spareBytes_ = 0;
  // The capacities that `UploadPatiently` has needed.
  std::set<size_t> met_;
};

}  // namespace sinter
