// What the bindings share. Each converts its arguments and makes one call; native/src declares them.

#pragma once

#include <napi.h>

#include <utility>

#include "jobs.h"
#include "staging.h"
#include "values.h"
#include "waiter.h"

namespace sinter {

using Call = const Napi::CallbackInfo&;

struct Gpu {
  Gpu(std::shared_ptr<Context> opened, Napi::Function ofMarks, Napi::Function ofUploads, Napi::Function ofDownloads)
      : context(std::move(opened)),
        staging(context, context->stream()),
        marks(context, ofMarks),
        uploads(context, ofUploads),
        downloads(context, ofDownloads) {}

  std::shared_ptr<Context> context;
  Staging staging;
  // Each has a thread, so that none waits behind another.
  Waiter marks, uploads, downloads;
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

struct StartedJob {
  std::shared_ptr<Job> job;
  std::function<Napi::Value(Napi::Env)> take;
  bool watched = false;
};

// Runs `work(job)` on another thread. `write(env, result)` makes a JavaScript value of what it gives.
template <typename Work, typename Write>
Napi::Value StartJob(Call call, Work work, Write write) {
  auto result = std::make_shared<std::invoke_result_t<Work, const Job&>>();
  auto started = std::make_shared<StartedJob>();
  started->take = [result, write](Napi::Env env) -> Napi::Value { return write(env, std::move(*result)); };
  started->job =
      Job::Start(napi_env{call.Env()}, [result, work = std::move(work)](const Job& job) { *result = work(job); });
  return Handle<StartedJob>::New(call.Env(), started);
}

// A job that makes a `T`, or null, with `make(context, job)` on the GPU that is the call's first argument.
template <typename T, typename Maker>
Napi::Value StartGpuJob(Call call, Maker make) {
  auto work = [context = Handle<Gpu>::Get(call[0])->context, make = std::move(make)](const Job& job) {
    context->Enter();
    return DisposedLater<T>(context, make(context, job));
  };
  return StartJob(call, std::move(work), [](Napi::Env env, std::shared_ptr<T> made) {
    return made ? Handle<T>::New(env, std::move(made)) : env.Undefined();
  });
}

void ExportJobs(Napi::Object exports);
void ExportDevices(Napi::Object exports);
void ExportPages(Napi::Object exports);
void ExportPlans(Napi::Object exports);
void ExportSequences(Napi::Object exports);
void ExportCollectives(Napi::Object exports);

}  // namespace sinter
