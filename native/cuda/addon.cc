// The functions that native/src/cuda.ts declares. Each converts its arguments and makes one call.

#include <napi.h>

#include "compiler.h"
#include "descriptions.h"
#include "kernel.h"
#include "staging.h"
#include "values.h"
#include "waiter.h"

namespace sinter {
namespace {

using Call = const Napi::CallbackInfo&;

struct Gpu {
  Gpu(int index, Napi::Function listener)
      : context(std::make_shared<Context>(index)), staging(context, context->stream()), waiter(context, listener) {}

  std::shared_ptr<Context> context;
  Staging staging;
  Waiter waiter;
};

struct PendingDownload {
  std::shared_ptr<Context> context;
  Staging::Download download;
};

// The GPU that is a call's first argument, made current.
Gpu& Entered(Call call) {
  Gpu& gpu = *Handle<Gpu>::Get(call[0]);
  gpu.context->Enter();
  return gpu;
}

Napi::Value Number(Call call, double value) { return Napi::Number::New(call.Env(), value); }

template <typename Function>
void Export(Napi::Object exports, const char* name, Function function) {
  exports[name] = Napi::Function::New(exports.Env(), function, name);
}

void ExportLibraries(Napi::Object exports) {
  Export(exports, "openLibrary", [](Call call) { return Number(call, OpenLibrary(Text(call[0]), Text(call[1]))); });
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
  Export(exports, "trim", [](Call call) { Entered(call).context->Trim(); });
  Export(exports, "reserved", [](Call call) { return Number(call, Entered(call).context->Reserved()); });
  Export(exports, "upload", [](Call call) {
    auto [data, size] = Bytes(call[2]);
    Entered(call).staging.Upload(Count(call[1]), data, size);
  });
  Export(exports, "uploadAndMark", [](Call call) {
    auto [data, size] = Bytes(call[2]);
    Entered(call).waiter.Mark(call.Env(), {Count(call[1]), data, size});
  });
  Export(exports, "beginDownload", [](Call call) {
    Gpu& gpu = Entered(call);
    PendingDownload pending{gpu.context, gpu.staging.BeginDownload(Count(call[1]), Count(call[2]))};
    return Handle<PendingDownload>::New(call.Env(), std::make_shared<PendingDownload>(std::move(pending)));
  });
  Export(exports, "finishDownload", [](Call call) {
    auto pending = std::move(Handle<PendingDownload>::Get(call[1]));
    auto [data, size] = Bytes(call[2]);
    if (size != pending->download.bytes) throw std::invalid_argument("the array is not the size of the download");
    Entered(call).staging.FinishDownload(std::move(pending->download), data);
  });
  Export(exports, "synchronize", [](Call call) { Entered(call).context->Synchronize(); });
  Export(exports, "mark", [](Call call) { Entered(call).waiter.Mark(call.Env()); });
}

void ExportTasks(Napi::Object exports) {
  Export(exports, "loadKernel", [](Call call) {
    auto [data, size] = Bytes(call[1]);
    return Handle<Task>::New(call.Env(), LoadKernel(Entered(call).context, std::string(data, size), Count(call[2])));
  });
  Export(exports, "planMatmul", [](Call call) {
    return Handle<Choices>::New(call.Env(), PlanMatmul(Entered(call).context, ReadMatmul(call[1])));
  });
  Export(exports, "planCudnnGraph", [](Call call) {
    return Handle<Choices>::New(call.Env(), PlanCudnnGraph(Entered(call).context, ReadCudnnGraph(call[1])));
  });
  Export(exports, "planLayer",
         [](Call call) { return Handle<Task>::New(call.Env(), ReadAndPlanLayer(Entered(call).context, call[1])); });
  Export(exports, "listChoices", [](Call call) {
    Entered(call);
    return ArrayOf(call.Env(), Handle<Choices>::Get(call[1])->List(), [&](const Choices::Entry& entry) {
      auto result = Napi::Object::New(call.Env());
      result["name"] = entry.name;
      result["notes"] = ArrayOf(call.Env(), entry.notes, [](const std::string& note) { return note; });
      return result;
    });
  });
  Export(exports, "buildChoice", [](Call call) {
    Entered(call);
    auto task = Handle<Choices>::Get(call[1])->Build(Count(call[2]));
    return task ? Handle<Task>::New(call.Env(), task) : call.Env().Undefined();
  });
  Export(exports, "workspaceOf", [](Call call) { return Number(call, Handle<Task>::Get(call[0])->workspace()); });
}

void ExportSequences(Napi::Object exports) {
  Export(exports, "run", [](Call call) {
    Entered(call);
    Sequence sequence = ReadSequence(call[1]);
    Run(sequence, ReadAddresses(call[2]));
  });
  Export(exports, "capture", [](Call call) {
    auto replay = std::make_shared<Replay>(Entered(call).context, ReadSequence(call[1]), ReadAddresses(call[2]),
                                           static_cast<int>(Count(call[3])));
    return Handle<Replay>::New(call.Env(), replay);
  });
  Export(exports, "replay", [](Call call) {
    Entered(call);
    Handle<Replay>::Get(call[1])->Run();
  });
  Export(exports, "timeReplay", [](Call call) {
    Entered(call);
    return Number(call, Handle<Replay>::Get(call[1])->Time());
  });
  Export(exports, "releaseReplay", [](Call call) {
    Entered(call);
    Handle<Replay>::Get(call[1]).reset();
  });
}

Napi::Object Init(Napi::Env, Napi::Object exports) {
  ExportLibraries(exports);
  ExportMemory(exports);
  ExportTasks(exports);
  ExportSequences(exports);
  return exports;
}

}  // namespace
}  // namespace sinter

static Napi::Object Init(Napi::Env env, Napi::Object exports) { return sinter::Init(env, exports); }

NODE_API_MODULE(sinter_cuda, Init)
