// What the bindings share. Each converts its arguments and makes one call; native/src declares them.

#pragma once

#include <napi.h>

#include "staging.h"
#include "values.h"
#include "waiter.h"

namespace sinter {

using Call = const Napi::CallbackInfo&;

struct Gpu {
  Gpu(int index, Napi::Function listener)
      : context(std::make_shared<Context>(index)), staging(context, context->stream()), waiter(context, listener) {}

  std::shared_ptr<Context> context;
  Staging staging;
  Waiter waiter;
};

// The GPU that is a call's first argument, made current.
inline Gpu& Entered(Call call) {
  Gpu& gpu = *Handle<Gpu>::Get(call[0]);
  gpu.context->Enter();
  return gpu;
}

inline Napi::Value Number(Call call, double value) { return Napi::Number::New(call.Env(), value); }

template <typename Function>
void Export(Napi::Object exports, const char* name, Function function) {
  exports[name] = Napi::Function::New(exports.Env(), function, name);
}

void ExportDevices(Napi::Object exports);
void ExportPages(Napi::Object exports);
void ExportPlans(Napi::Object exports);
void ExportSequences(Napi::Object exports);
void ExportCollectives(Napi::Object exports);

}  // namespace sinter
