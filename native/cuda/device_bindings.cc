#include "bindings.h"
#include "compiler.h"
#include "ranges.h"

namespace sinter {
namespace {

struct PendingDownload {
  std::shared_ptr<Context> context;
  Staging::Download download;
};

void ExportLibraries(Napi::Object exports) {
  Export(exports, "openLibrary", [](Call call) { return Number(call, OpenLibrary(Text(call[0]), Text(call[1]))); });
  Export(exports, "cudnnCudaVersion", [](Call call) { return Number(call, Cudnn().cudnnGetCudartVersion()); });
  Export(exports, "countGpus", [](Call call) { return Number(call, CountDevices()); });
  Export(exports, "describeGpu", [](Call call) {
    DeviceInfo info = DescribeDevice(static_cast<int>(Integer(call[0])));
    auto result = Napi::Object::New(call.Env());
    result["name"] = info.name;
    result["architecture"] = 10 * info.major + info.minor;
    result["memory"] = static_cast<double>(info.memory);
    return result;
  });
  Export(exports, "compile", [](Call call) {
    auto write = [&](const Compiled& compiled) -> Napi::Value {
      if (compiled.binary.empty()) return Napi::String::New(call.Env(), compiled.error);
      return Napi::Buffer<char>::Copy(call.Env(), compiled.binary.data(), compiled.binary.size());
    };
    return ArrayOf(call.Env(), Compile(ListOf(call[0], Text), ListOf(call[1], Text)), write);
  });
  Export(exports, "openGpu", [](Call call) {
    if (!call[1].IsFunction()) throw std::invalid_argument("expected a function");
    auto gpu = std::make_shared<Gpu>(static_cast<int>(Integer(call[0])), call[1].As<Napi::Function>());
    return Handle<Gpu>::New(call.Env(), gpu);
  });
}

void ExportMemory(Napi::Object exports) {
  Export(exports, "allocate", [](Call call) { return Number(call, Entered(call).context->Allocate(Count(call[1]))); });
  Export(exports, "free", [](Call call) { Entered(call).context->Free(Count(call[1])); });
  Export(exports, "trim", [](Call call) { Entered(call).context->Trim(Count(call[1])); });
  Export(exports, "available", [](Call call) { return Number(call, Entered(call).context->Available()); });
  Export(exports, "reserved", [](Call call) { return Number(call, Entered(call).context->Reserved()); });
  Export(exports, "upload", [](Call call) {
    auto [data, size] = Bytes(call[2]);
    Gpu& gpu = Entered(call);
    gpu.staging.Upload(gpu.context->Checked(Count(call[1]), size), data, size);
  });
  Export(exports, "uploadAndMark", [](Call call) {
    auto [data, size] = Bytes(call[2]);
    Gpu& gpu = Entered(call);
    gpu.waiter.Mark(call.Env(), {gpu.context->Checked(Count(call[1]), size), data, size});
  });
  Export(exports, "beginDownload", [](Call call) {
    Gpu& gpu = Entered(call);
    size_t bytes = Count(call[2]);
    PendingDownload pending{gpu.context, gpu.staging.BeginDownload(gpu.context->Checked(Count(call[1]), bytes), bytes)};
    return Handle<PendingDownload>::New(call.Env(), std::make_shared<PendingDownload>(std::move(pending)));
  });
  Export(exports, "finishDownload", [](Call call) {
    auto pending = std::move(Handle<PendingDownload>::Get(call[1]));
    auto [data, size] = Bytes(call[2]);
    if (size != pending->download.bytes) throw std::invalid_argument("the array is not the size of the download");
    Entered(call).staging.FinishDownload(std::move(pending->download), data);
  });
  Export(exports, "synchronize", [](Call call) { Entered(call).context->Synchronize(); });
  Export(exports, "checkGpu", [](Call call) { Entered(call).context->CheckHealth(); });
  Export(exports, "mark", [](Call call) { Entered(call).waiter.Mark(call.Env()); });
}

}  // namespace

void ExportDevices(Napi::Object exports) {
  ExportLibraries(exports);
  ExportMemory(exports);
  Export(exports, "pushRange", [](Call call) { PushRange(Text(call[0])); });
  Export(exports, "popRange", [](Call) { PopRange(); });
}

}  // namespace sinter
