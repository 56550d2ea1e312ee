#pragma once

#include <napi.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "workers.h"

namespace sinter::ort {

// Memory of ONNX Runtime's that JavaScript may use until it answers, when the views are detached.
class Loans {
 public:
  Napi::ArrayBuffer Lend(Napi::Env env, const void* bytes, size_t size);
  void Recall();

 private:
  std::vector<Napi::Reference<Napi::ArrayBuffer>> views_;
};

// Carries calls between one JavaScript thread and the threads inside ONNX Runtime.
class Bridge {
 public:
  // These run on the JavaScript thread. While the caller waits, they may use its data.
  using Question = std::function<Napi::Value(Napi::Env, Loans&)>;
  using Reader = std::function<void(Napi::Value)>;
  using Outcome = std::function<Napi::Value(Napi::Env)>;

  // `listener` has the methods `ask(call, session, hook, question)` and `finish(job, error, outcome)`.
  static std::shared_ptr<Bridge> Open(Napi::Object listener);

  // Blocks until JavaScript answers, so it must never be called on the JavaScript thread.
  void Ask(double session, const char* hook, Question question, Reader reader = {});

  // The rest is called on the JavaScript thread.

  void Answer(double call, Napi::Value answer);
  void Refuse(double call, std::string error);

  // Runs `work` on another thread and gives `finish` the outcome that it returns. The outcome is destroyed right after.
  void Start(Napi::Env env, double job, std::function<Outcome()> work, std::function<void()> cancel = {});

  // For process.exit(), which destroys ONNX Runtime's globals without running the event loop again: returns once no
  // thread is at work in there. A thread whose question JavaScript has seen stays asleep, since a copy may still be
  // using the memory that it lent.
  void Close();

 private:
  using Task = std::function<void(Napi::Env)>;

  struct Call {
    Reader reader;
    std::optional<std::string> error;
    std::atomic<bool> answered{false};
    bool seen = false;
  };

  struct OpenCall {
    std::shared_ptr<Call> call;
    Loans loans;
  };

  static void Deliver(Napi::Env env, Napi::Function, Bridge* self, Task* task);
  bool Post(Task task);
  void Tell(const char* method, const std::initializer_list<napi_value>& args);
  void Settle(double call, std::optional<std::string> error);
  void Finish(Napi::Env env, double job, const Outcome& outcome);
  void Finalize();

  using Channel = Napi::TypedThreadSafeFunction<Bridge, Task, Deliver>;
  Channel channel_;

  // Written under the lock, and only by the JavaScript thread.
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  bool finalized_ = false;

  // Used only by the JavaScript thread.
  Napi::ObjectReference listener_;
  std::map<double, OpenCall> open_calls_;
  double last_call_ = 0;
  size_t jobs_ = 0;
  Workers workers_;
};

}  // namespace sinter::ort
