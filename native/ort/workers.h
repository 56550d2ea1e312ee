#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace sinter::ort {

// The threads that enter ONNX Runtime. They wait for JavaScript, so on libuv's pool they would starve file access.
// All methods are called from the JavaScript thread.
class Workers {
 public:
  struct Job {
    std::function<void()> work;    // Must not throw.
    std::function<void()> cancel;  // Asks `work`, from another thread, to end early. May be empty.
  };

  ~Workers() { Join(); }

  void Submit(Job job);

  // Drops the jobs that have not begun, cancels the others, and waits until at most `stuck` of them remain.
  void Drain(size_t stuck);

  void Join();

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable submitted_, finished_;
  std::deque<Job> queue_;
  std::atomic<size_t> queued_{0};  // The length of `queue_`, for threads that poll without the lock.
  std::list<Job> running_;
  std::vector<std::thread> threads_;
  bool joining_ = false;
};

}  // namespace sinter::ort
