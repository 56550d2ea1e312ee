// A Node addon that is also an ONNX Runtime plugin execution provider. It runs inside the library that
// onnxruntime-node ships, and leaves every decision to TypeScript. Its interface is described in native/src/ort.ts.

#include <napi.h>

#include "../common/platform.h"
#include "arrays.h"
#include "session.h"

namespace sinter::ort {
namespace {

void Open(const Napi::CallbackInfo& args) {
  if (args.Env().GetInstanceData<Instance>()) throw std::runtime_error("the addon is already open on this thread");
  Host& host = OpenHost(ReadString(args[0]), static_cast<OrtLoggingLevel>(ReadInteger(args[1])));
  args.Env().SetInstanceData(new Instance{host, Bridge::Open(args[2].As<Napi::Object>())});
}

void Answer(const Napi::CallbackInfo& args) {
  Instance::Of(args.Env()).bridge->Answer(args[0].As<Napi::Number>(), args[1]);
}

void Refuse(const Napi::CallbackInfo& args) {
  Instance::Of(args.Env()).bridge->Refuse(args[0].As<Napi::Number>(), ReadString(args[1]));
}

void Close(const Napi::CallbackInfo& args) { Instance::Of(args.Env()).bridge->Close(); }

}  // namespace

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  platform::StayLoaded();
  exports["open"] = Napi::Function::New<Open>(env);
  exports["answer"] = Napi::Function::New<Answer>(env);
  exports["refuse"] = Napi::Function::New<Refuse>(env);
  exports["close"] = Napi::Function::New<Close>(env);
  exports["Session"] = Session::Class(env);
  return exports;
}

}  // namespace sinter::ort

using sinter::ort::Init;
NODE_API_MODULE(sinter_ort, Init)
