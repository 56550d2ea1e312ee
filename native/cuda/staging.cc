#include "staging.h"

#include <cstdlib>
#include <cstring>

#include "parallel.h"

namespace sinter {
namespace {

// The driver puts a copy this small into the stream itself, and returns without waiting.
constexpr size_t kInlineBytes = 64 << 10;
constexpr size_t kSegmentBytes = 64 << 20;
constexpr size_t kChunkBytes = 1 << 20;
constexpr size_t kFirstSegmentBytes = 4 << 20;
constexpr size_t kMaxSpareBytes = 256 << 20;
// Beyond this many blocks in flight, an upload waits for the oldest.
constexpr size_t kMaxInFlight = 4;
constexpr size_t kMaxThreads = 8;

std::atomic<bool> refusedPinning{false};

Owned<void*> HostMemory(size_t bytes, bool pinned) {
  void* memory = nullptr;
  // If the GPU has failed, the copy says so.
  if (pinned && Driver().cuMemHostAlloc(&memory, bytes, 0) == CUDA_SUCCESS) return {memory, Driver().cuMemFreeHost};
  if (pinned) refusedPinning = true;
  memory = std::malloc(bytes);
  if (!memory) throw std::runtime_error("the host has no memory left for a copy");
  return {memory, [](void* block) { std::free(block); }};
}

// Copies on several threads, and calls `arrived(offset, bytes)` for each chunk in order.
template <typename Arrived>
void CopyInChunks(char* to, const char* from, size_t bytes, Arrived arrived) {
  size_t chunks = (bytes + kChunkBytes - 1) / kChunkBytes;
  auto sizeOf = [&](size_t i) { return std::min(kChunkBytes, bytes - i * kChunkBytes); };
  RunInParallel(
      chunks, std::min(kMaxThreads, chunks / 2),
      [&](size_t i) { std::memcpy(to + i * kChunkBytes, from + i * kChunkBytes, sizeOf(i)); },
      [&](size_t i) { arrived(i * kChunkBytes, sizeOf(i)); });
}

size_t CapacityFor(size_t bytes) {
  size_t capacity = 4096;
  while (capacity < bytes) capacity = capacity < kSegmentBytes ? 2 * capacity : capacity + kSegmentBytes;
  return capacity;
}

}  // namespace

bool Staging::WasRefusedPinning() { return refusedPinning; }

Staging::Block Staging::Acquire(size_t bytes) {
  size_t capacity = CapacityFor(bytes);

  auto fits = [&](const Block& block) { return block.capacity == capacity; };
  auto oldest = std::find_if(spare_.begin(), spare_.end(), fits);
  if (oldest != spare_.end()) {
    size_t count = std::count_if(oldest, spare_.end(), fits);
    if (count >= kMaxInFlight || Driver().cuEventQuery(oldest->idle.get()) == CUDA_SUCCESS) {
      Check(Driver().cuEventSynchronize(oldest->idle.get()), "waiting for a copy");
      Block block = std::move(*oldest);
      spare_.erase(oldest);
      spareBytes_ -= capacity;
      return block;
    }
  }
  return {HostMemory(capacity, context_->options().pinned), capacity, MakeEvent()};
}

void Staging::Recycle(Block block) {
  spareBytes_ += block.capacity;
  spare_.push_back(std::move(block));
  while (spareBytes_ > kMaxSpareBytes) {
    Check(Driver().cuEventSynchronize(spare_.front().idle.get()), "waiting for a copy");
    spareBytes_ -= spare_.front().capacity;
    spare_.pop_front();
  }
}

void Staging::Upload(CUdeviceptr address, const char* data, size_t bytes) {
  auto send = [&](size_t offset, const char* from, size_t count) {
    Check(Driver().cuMemcpyHtoDAsync(address + offset, from, count, stream_), "copying to the GPU");
  };
  if (bytes <= kInlineBytes) {
    if (bytes > 0) send(0, data, bytes);
    return;
  }
  for (size_t start = 0; start < bytes; start += kSegmentBytes) {
    size_t length = std::min(kSegmentBytes, bytes - start);
    Block block = Acquire(length);
    char* pinned = static_cast<char*>(block.memory.get());
    CopyInChunks(pinned, data + start, length,
                 [&](size_t offset, size_t count) { send(start + offset, pinned + offset, count); });
    Check(Driver().cuEventRecord(block.idle.get(), stream_), "recording an event");
    Recycle(std::move(block));
  }
}

void Staging::UploadPatiently(CUdeviceptr address, const char* data, size_t bytes) {
  if (bytes > kSegmentBytes || !met_.insert(CapacityFor(bytes)).second) return Upload(address, data, bytes);
  for (size_t start = 0; start < bytes; start += kFirstSegmentBytes)
    Upload(address + start, data + start, std::min(kFirstSegmentBytes, bytes - start));
}

Staging::Download Staging::BeginDownload(const std::vector<Range>& ranges) {
  size_t total = 0;
  for (const Range& range : ranges) total += range.bytes;
  Block block = Acquire(total);
  char* next = static_cast<char*>(block.memory.get());
  for (auto [address, bytes] : ranges) {
    Check(Driver().cuMemcpyDtoHAsync(next, address, bytes, stream_), "copying from the GPU");
    next += bytes;
  }
  Check(Driver().cuEventRecord(block.idle.get(), stream_), "recording an event");
  return {std::move(block), total};
}

void Staging::DownloadNow(CUdeviceptr address, char* into, size_t bytes) {
  for (size_t start = 0; start < bytes; start += kSegmentBytes) {
    size_t length = std::min(kSegmentBytes, bytes - start);
    FinishDownload(BeginDownload({{address + start, length}}), into + start, length, nullptr);
  }
}

bool Staging::IsDone(const Download& download) {
  CUresult status = Driver().cuEventQuery(download.block.idle.get());
  if (status != CUDA_ERROR_NOT_READY) Check(status, "waiting for the GPU");
  return status == CUDA_SUCCESS;
}

void Staging::FinishDownload(Download download, char* into, size_t bytes, char* rest) {
  Check(Driver().cuEventSynchronize(download.block.idle.get()), "waiting for the GPU");
  const char* arrived = static_cast<const char*>(download.block.memory.get());
  CopyInChunks(into, arrived, bytes, [](size_t, size_t) {});
  if (download.bytes > bytes) std::memcpy(rest, arrived + bytes, download.bytes - bytes);
  Recycle(std::move(download.block));
}

}  // namespace sinter
