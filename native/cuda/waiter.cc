#include "waiter.h"

#include <optional>

#include "staging.h"

namespace sinter {

struct Waiter::State {
  static void Deliver(Napi::Env env, Napi::Function listener, State* self, std::string* message) {
    std::unique_ptr<std::string> error(message);
    if (env == nullptr) return;
    try {
      if (--self->unheard == 0) self->channel.Unref(env);
      listener({error ? Napi::String::New(env, *error) : env.Undefined()});
    } catch (const Napi::Error&) {
      // The listener throws only while its worker is being terminated.
    }
  }

  struct Job {
    Owned<CUevent> mark;
    Copy copy;
  };

  void Do(const Job& job) {
    context->Enter();
    const auto& [address, bytes, toHost, isIdle] = job.copy;
    if (bytes.size == 0) return Check(Driver().cuEventSynchronize(job.mark.get()), "waiting for the GPU");
    // On a stream of its own, the copy holds up none of the work that is queued after the mark.
    if (!staging) {
      stream = Make("creating a stream", Driver().cuStreamDestroy, Driver().cuStreamCreate, CU_STREAM_NON_BLOCKING);
      staging.emplace(context, stream.get());
    }
    if (!isIdle) Check(Driver().cuStreamWaitEvent(stream.get(), job.mark.get(), 0), "ordering a copy");
    if (toHost) return staging->DownloadNow(address, bytes.data, bytes.size);
    staging->UploadPatiently(address, bytes.data, bytes.size);
    Check(Driver().cuStreamSynchronize(stream.get()), "waiting for an upload");
  }

  void Work() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return stopping || !marks.empty(); });
      if (stopping) return;
      const Job& job = marks.front();
      lock.unlock();
      std::unique_ptr<std::string> error;
      try {
        Do(job);
      } catch (const std::exception& failure) {
        error = std::make_unique<std::string>(failure.what());
      }
      lock.lock();
      marks.pop_front();
      if (stopping || channel.NonBlockingCall(error.get()) != napi_ok) return;
      error.release();
    }
  }

  void Stop() {
    {
      std::lock_guard lock(mutex);
      stopping = true;
    }
    changed.notify_one();
    if (thread.joinable()) thread.join();
    marks.clear();
    staging.reset();
    stream.reset();
    context.reset();
  }

  using Channel = Napi::TypedThreadSafeFunction<State, std::string, Deliver>;

  std::shared_ptr<Context> context;
  Channel channel;
  std::thread thread;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Job> marks;
  Owned<CUstream> stream;
  std::optional<Staging> staging;
  bool stopping = false;
  // Only the JavaScript thread uses these two.
  size_t unheard = 0;
  bool closed = false;
};

Waiter::Waiter(std::shared_ptr<Context> context, Napi::Function listener) : state_(std::make_shared<State>()) {
  state_->context = std::move(context);
  auto finalize = [state = state_](Napi::Env, void*, State*) {
    state->closed = true;
    state->Stop();
  };
  state_->channel = State::Channel::New(listener.Env(), listener, "sinter", 0, 1, state_.get(), finalize,
                                        static_cast<void*>(nullptr));
  state_->channel.Unref(listener.Env());
}

Waiter::~Waiter() {
  state_->Stop();
  if (!state_->closed) state_->channel.Release();
}

void Waiter::Mark(Napi::Env env, Copy copy) {
  State& state = *state_;
  if (state.closed) throw std::runtime_error("JavaScript is shutting down");
  if (!state.thread.joinable()) state.thread = std::thread(&State::Work, &state);
  auto mark = MakeEvent();
  Check(Driver().cuEventRecord(mark.get(), state.context->stream()), "recording an event");
  if (state.unheard++ == 0) state.channel.Ref(env);
  std::lock_guard lock(state.mutex);
  state.marks.push_back({std::move(mark), std::move(copy)});
  state.changed.notify_one();
}

}  // namespace sinter
