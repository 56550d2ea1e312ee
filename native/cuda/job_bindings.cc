#include "bindings.h"

namespace sinter {
namespace {

// A worker cannot be terminated while it is in a native call.
constexpr std::chrono::milliseconds kMaxWait{50};

// Node destroys this after all of a thread's handles.
struct Owner {
  const void* env;
  ~Owner() { Job::EndAll(env, /*wait=*/true); }
};

void Deliver(Napi::Env env, Napi::Function listener, std::nullptr_t*, void*) {
  if (env == nullptr) return;
  try {
    listener({});
  } catch (const Napi::Error&) {
    // The listener throws only while its worker is being terminated.
  }
}

void Watch(Call call) {
  using Channel = Napi::TypedThreadSafeFunction<std::nullptr_t, void, Deliver>;
  StartedJob& started = *Handle<StartedJob>::Get(call[0]);
  if (!call[1].IsFunction()) throw std::invalid_argument("expected a function");
  if (std::exchange(started.watched, true)) throw std::invalid_argument("the job has a listener already");
  // Node closes the channel by itself when its thread ends, and the job must not use it after that.
  auto forget = [job = started.job](Napi::Env, void*, std::nullptr_t*) { job->Watch(nullptr); };
  auto channel = Channel::New(call.Env(), call[1].As<Napi::Function>(), "sinter", 0, 1,
                              static_cast<std::nullptr_t*>(nullptr), forget, static_cast<void*>(nullptr));
  channel.Unref(call.Env());
  started.job->Watch([channel] {
    if (channel.NonBlockingCall() == napi_ok) channel.Release();
  });
}

Napi::Value TakeResult(Call call) {
  StartedJob& started = *Handle<StartedJob>::Get(call[0]);
  if (!started.job->done()) throw std::invalid_argument("the job is not done");
  if (auto& error = started.job->error()) throw std::runtime_error(*error);
  if (!started.take) throw std::invalid_argument("the result has been taken");
  return std::exchange(started.take, nullptr)(call.Env());
}

Job& JobOf(Call call) { return *Handle<StartedJob>::Get(call[0])->job; }

}  // namespace

void ExportJobs(Napi::Object exports) {
  napi_env env = exports.Env();
  exports.Env().SetInstanceData(new Owner{env});
  exports.Env().AddCleanupHook([env] { Job::EndAll(env, /*wait=*/false); });
  Export(exports, "isJobDone", [](Call call) { return Napi::Boolean::New(call.Env(), JobOf(call).done()); });
  Export(exports, "hurryJob", [](Call call) { JobOf(call).Hurry(); });
  Export(exports, "waitForJob", [](Call call) { JobOf(call).Wait(kMaxWait); });
  Export(exports, "cancelJob", [](Call call) { JobOf(call).Cancel(); });
  Export(exports, "watchJob", Watch);
  Export(exports, "takeResult", TakeResult);
}

}  // namespace sinter
