#include "bridge.h"

#include <stdexcept>

#include "spin.h"

namespace sinter::ort {
namespace {

constexpr const char* kClosed = "JavaScript is shutting down";

}  // namespace

Napi::ArrayBuffer Loans::Lend(Napi::Env env, const void* bytes, size_t size) {
  if (size == 0) return Napi::ArrayBuffer::New(env, 0);
  auto view = Napi::ArrayBuffer::New(env, const_cast<void*>(bytes), size);
  views_.push_back(Napi::Persistent(view));
  return view;
}

void Loans::Recall() {
  // The C function, because it cannot throw while a worker is being terminated.
  for (auto& view : views_) napi_detach_arraybuffer(view.Env(), view.Value());
  views_.clear();
}

std::shared_ptr<Bridge> Bridge::Open(Napi::Object listener) {
  auto bridge = std::make_shared<Bridge>();
  bridge->listener_ = Napi::Persistent(listener);
  auto finalize = [bridge](Napi::Env, void*, Bridge*) { bridge->Finalize(); };
  bridge->channel_ =
      Channel::New(listener.Env(), "sinter-ort", 0, 1, bridge.get(), finalize, static_cast<void*>(nullptr));
  bridge->channel_.Unref(listener.Env());  // Jobs keep the process alive; an idle bridge must not.
  return bridge;
}

bool Bridge::Post(Task task) {
  auto owned = std::make_unique<Task>(std::move(task));
  std::lock_guard lock(mutex_);
  if (closed_ || channel_.NonBlockingCall(owned.get()) != napi_ok) return false;
  owned.release();  // Deliver takes it over.
  return true;
}

void Bridge::Deliver(Napi::Env env, Napi::Function, Bridge* self, Task* task) {
  std::unique_ptr<Task> owned(task);
  // With no `env`, Node is emptying the queue and `self` may be gone.
  if (env != nullptr && !self->closed_) (*owned)(env);
}

void Bridge::Tell(const char* method, const std::initializer_list<napi_value>& args) {
  listener_.Get(method).As<Napi::Function>().Call(listener_.Value(), args);
}

void Bridge::Ask(double session, const char* hook, Question question, Reader reader) {
  auto call = std::make_shared<Call>();
  call->reader = std::move(reader);
  bool posted = Post([this, call, session, hook, question = std::move(question)](Napi::Env env) {
    double id = ++last_call_;
    call->seen = true;
    Loans& loans = open_calls_.emplace(id, OpenCall{call, {}}).first->second.loans;
    try {
      Tell("ask", {Napi::Value::From(env, id), Napi::Value::From(env, session), Napi::Value::From(env, hook),
                   question(env, loans)});
    } catch (const std::exception& error) {  // Also reached while a worker is being terminated.
      Settle(id, error.what());
    }
  });
  if (!posted) throw std::runtime_error(kClosed);

  SpinBriefly([&] { return call->answered.load(); });
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return call->answered || finalized_ || (closed_ && !call->seen); });
  if (!call->answered) throw std::runtime_error(kClosed);
  if (call->error) throw std::runtime_error(*call->error);
}

void Bridge::Answer(double call, Napi::Value answer) {
  auto found = open_calls_.find(call);
  if (found == open_calls_.end()) return;
  std::optional<std::string> failure;
  try {
    if (const Reader& reader = found->second.call->reader) reader(answer);
  } catch (const std::exception& error) {
    failure = error.what();
  }
  Settle(call, std::move(failure));
}

void Bridge::Refuse(double call, std::string error) { Settle(call, std::move(error)); }

void Bridge::Settle(double call, std::optional<std::string> error) {
  if (closed_) return;  // The caller must stay out of ONNX Runtime.
  auto entry = open_calls_.extract(call);
  if (!entry) return;
  entry.mapped().loans.Recall();
  {
    std::lock_guard lock(mutex_);
    entry.mapped().call->error = std::move(error);
    entry.mapped().call->answered = true;
  }
  changed_.notify_all();
}

void Bridge::Start(Napi::Env env, double job, std::function<Outcome()> work, std::function<void()> cancel) {
  if (closed_) throw std::runtime_error(kClosed);
  auto run = [this, job, work = std::move(work)] {
    Outcome outcome;
    try {
      outcome = work();
    } catch (const std::exception& error) {
      outcome = [message = std::string(error.what())](Napi::Env) -> Napi::Value { throw std::runtime_error(message); };
    }
    Post([this, job, outcome = std::move(outcome)](Napi::Env env) { Finish(env, job, outcome); });
  };
  workers_.Submit({std::move(run), std::move(cancel)});
  if (jobs_++ == 0) channel_.Ref(env);
}

void Bridge::Finish(Napi::Env env, double job, const Outcome& outcome) {
  try {
    if (--jobs_ == 0) channel_.Unref(env);
    Napi::Value error = env.Undefined(), result = env.Undefined();
    try {
      result = outcome(env);
    } catch (const std::exception& failure) {
      error = Napi::String::New(env, failure.what());
    }
    Tell("finish", {Napi::Value::From(env, job), error, result});
  } catch (const std::exception&) {
    // `finish` does not throw, so the worker is being terminated and nobody is left to tell.
  }
}

void Bridge::Close() {
  {
    std::lock_guard lock(mutex_);
    closed_ = true;
  }
  changed_.notify_all();
  workers_.Drain(open_calls_.size());
}

// Node calls this when it tears the environment down, after every addon's cleanup hook: no copy is under way any more.
void Bridge::Finalize() {
  {
    std::lock_guard lock(mutex_);
    closed_ = finalized_ = true;
  }
  changed_.notify_all();
  workers_.Drain(0);
  workers_.Join();
  open_calls_.clear();
  listener_.Reset();
}

}  // namespace sinter::ort
