#include "../common/borrowed.h"
#include "bindings.h"
#include "parallel.h"

namespace sinter {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kChunkBytes = 2 << 20;
constexpr size_t kMaxThreads = 8;

class PageToucher : public Napi::AsyncWorker {
 public:
  explicit PageToucher(Napi::Value array)
      : AsyncWorker(array.Env()),
        bytes_(Borrow(array, /*may_copy=*/false)),
        array_(Napi::Persistent(array.As<Napi::Object>())),
        done_(array.Env()) {}

  Napi::Promise promise() const { return done_.Promise(); }

 private:
  void Execute() override {
    auto touch = [&](size_t chunk) {
      size_t end = std::min(bytes_.size, (chunk + 1) * kChunkBytes);
      for (size_t at = chunk * kChunkBytes; at < end; at += kPageBytes)
        __atomic_fetch_add(bytes_.data + at, 0, __ATOMIC_RELAXED);
    };
    RunInParallel((bytes_.size + kChunkBytes - 1) / kChunkBytes, kMaxThreads, touch, [](size_t) {});
  }

  void OnOK() override { done_.Resolve(Env().Undefined()); }
  void OnError(const Napi::Error& error) override { done_.Reject(error.Value()); }

  Borrowed bytes_;
  Napi::ObjectReference array_;
  Napi::Promise::Deferred done_;
};

}  // namespace

void ExportPages(Napi::Object exports) {
  Export(exports, "touchPages", [](Call call) {
    // It deletes itself when it is done.
    auto* toucher = new PageToucher(call[0]);
    toucher->Queue();
    return toucher->promise();
  });
}

}  // namespace sinter
