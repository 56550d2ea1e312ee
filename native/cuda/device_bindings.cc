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
  Export(exports, "openLibrary", [](Call call) {
    auto open = [kind = Text(call[0]), path = Text(call[1])](const Job&) { return OpenLibrary(kind, path); };
    return StartJob(call, open, [](Napi::Env env, double version) { return Napi::Number::New(env, version); });
  });
  Export(exports, "startDriver", [](Call call) {
    auto start = [](const Job&) {
      StartDriver();
      return nullptr;
    };
    return StartJob(call, start, [](Napi::Env env, std::nullptr_t) { return env.Undefined(); });
  });
  Export(exports, "preferCudart", [](Call call) { PreferCudart(Text(call[0])); });
  Export(exports, "cudnnCudaVersion", [](Call call) { return Number(call, Cudnn().cudnnGetCudartVersion()); });
  Export(exports, "countGpus", [](Call call) { return Number(call, CountDevices()); });
  Export(exports, "describeGpu", [](Call call) {
    DeviceInfo info = DescribeDevice(static_cast<int>(Integer(call[0])));
    auto result = Napi::Object::New(call.Env());
    result["name"] = info.name;
    result["memory"] = static_cast<double>(info.memory);
    for (const auto& [name, number] : info.numbers) result[name] = static_cast<double>(number);
    for (const auto& [name, flag] : info.flags) result[name] = flag;
    return result;
  });
  Export(exports, "compilerArchitectures", [](Call call) {
    return ArrayOf(call.Env(), CompilerArchitectures(),
                   [](int architecture) { return static_cast<double>(architecture); });
  });
  Export(exports, "compile", [](Call call) {
    auto compile = [source = Text(call[0]), options = ListOf(call[1], Text)](const Job& job) {
      return Compile(source, options, job);
    };
    return StartJob(call, compile, [](Napi::Env env, const Compiled& compiled) -> Napi::Value {
      if (compiled.binary.empty()) return Napi::String::New(env, compiled.error);
      return Napi::Buffer<char>::Copy(env, compiled.binary.data(), compiled.binary.size());
    });
  });
  Export(exports, "openContext", [](Call call) {
    Context::Options options{Flag(Field(call[1], "pools")), Flag(Field(call[1], "pinned"))};
    auto open = [index = static_cast<int>(Integer(call[0])), options](const Job&) {
      return Context::Open(index, options);
    };
    return StartJob(call, open, Handle<Context>::New);
  });
  Export(exports, "openGpu", [](Call call) {
    auto listener = [&](const char* name) {
      if (!Field(call[1], name).IsFunction()) throw std::invalid_argument("expected a function");
      return Field(call[1], name).As<Napi::Function>();
    };
    auto marks = listener("marks"), uploads = listener("uploads"), downloads = listener("downloads");
    auto gpu = std::make_shared<Gpu>(std::move(Handle<Context>::Get(call[0])), marks, uploads, downloads);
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
    size_t size = Bytes(call[2]).size;
    Gpu& gpu = Entered(call);
    gpu.uploads.Mark(call.Env(), {gpu.context->Checked(Count(call[1]), size), Borrow(call[2]), false, Flag(call[3])});
  });
  Export(exports, "canShare", [](Call call) {
    size_t size = Bytes(call[0]).size;
    return Napi::Boolean::New(call.Env(), Borrow(call[0], /*may_copy=*/false).size == size);
  });
  Export(exports, "downloadAndMark", [](Call call) {
    size_t size = Bytes(call[2]).size;
    Gpu& gpu = Entered(call);
    Borrowed into = Borrow(call[2], /*may_copy=*/false);
    if (into.size != size) throw std::invalid_argument("another thread cannot write to that array");
    gpu.downloads.Mark(call.Env(), {gpu.context->Checked(Count(call[1]), size), std::move(into), true, false});
  });
  Export(exports, "beginDownload", [](Call call) {
    Gpu& gpu = Entered(call);
    std::vector<Staging::Range> ranges;
    for (size_t i = 1; i < call.Length(); i += 2) {
      size_t bytes = Count(call[i + 1]);
      ranges.push_back({gpu.context->Checked(Count(call[i]), bytes), bytes});
    }
    PendingDownload pending{gpu.context, gpu.staging.BeginDownload(ranges)};
    return Handle<PendingDownload>::New(call.Env(), std::make_shared<PendingDownload>(std::move(pending)));
  });
  Export(exports, "isDownloadDone", [](Call call) {
    Entered(call);
    return Napi::Boolean::New(call.Env(), Staging::IsDone(Handle<PendingDownload>::Get(call[1])->download));
  });
  Export(exports, "finishDownload", [](Call call) {
    auto pending = std::move(Handle<PendingDownload>::Get(call[1]));
    auto [data, size] = Bytes(call[2]);
    auto [rest, restSize] = call[3].IsUndefined() ? decltype(Bytes(call[3])){} : Bytes(call[3]);
    if (size + restSize != pending->download.bytes) {
      throw std::invalid_argument("the array is not the size of the download");
    }
    Entered(call).staging.FinishDownload(std::move(pending->download), data, size, rest);
  });
  Export(exports, "wasRefusedPinning",
         [](Call call) { return Napi::Boolean::New(call.Env(), Staging::WasRefusedPinning()); });
  Export(exports, "synchronize", [](Call call) { Entered(call).context->Synchronize(); });
  Export(exports, "checkGpu", [](Call call) { Entered(call).context->CheckHealth(); });
  Export(exports, "mark", [](Call call) { Entered(call).marks.Mark(call.Env()); });
}

}  // namespace

void ExportDevices(Napi::Object exports) {
  ExportLibraries(exports);
  ExportMemory(exports);
  Export(exports, "pushRange", [](Call call) { PushRange(Text(call[0])); });
  Export(exports, "popRange", [](Call) { PopRange(); });
}

}  // namespace sinter
