// The process's threads for slow work, such as compiling. They start when they are first needed.

#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace sinter {

class Job {
 public:
  using Work = std::function<void(const Job&)>;

  // Jobs start in order, on a few of the threads. `owner` stands for the JavaScript thread that asks.
  static std::shared_ptr<Job> Start(const void* owner, Work work);
  // Cancels the owner's jobs. With `wait`, it gives them and the disposals a moment to end.
  static void EndAll(const void* owner, bool wait);

  bool done() const { return done_; }
  // Long work should look at this now and then, and give up.
  bool cancelled() const { return cancelled_; }
  // Whether somebody waits for it.
  bool hurried() const { return hurried_; }
  // What the work threw, once it is done.
  const std::optional<std::string>& error() const { return error_; }

  // Puts it ahead of the jobs that nobody waits for, and lets it have any thread.
  void Hurry();
  // Hurries it, and blocks until it is done or the time is up.
  void Wait(std::chrono::milliseconds limit);
  // A job that has not started never will, and is done.
  void Cancel();
  // Sets what to call, on any thread, once it is done. When this returns, the former listener is not being called.
  void Watch(std::function<void()> listener);

 private:
  friend class JobPool;

  const void* owner_ = nullptr;
  Work work_;
  std::function<void()> listener_;
  std::optional<std::string> error_;
  std::atomic<bool> done_{false}, cancelled_{false}, hurried_{false};
};

// Runs `disposal`, which must not throw, on a thread that does nothing else. At the process's exit it may never run.
void Dispose(std::function<void()> disposal);
// Whether the process is exiting, so that a long disposal should stop.
bool IsExiting();

}  // namespace sinter
