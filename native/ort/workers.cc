#include "workers.h"

#include "spin.h"

namespace sinter::ort {
namespace {

// Further jobs queue. None waits for another, so the limit cannot cause a deadlock.
constexpr size_t kMaxThreads = 8;

}  // namespace

void Workers::Submit(Job job) {
  std::lock_guard lock(mutex_);
  if (queue_.size() + running_.size() >= threads_.size() && threads_.size() < kMaxThreads) {
    threads_.emplace_back([this] { Serve(); });
  }
  queue_.push_back(std::move(job));
  ++queued_;
  submitted_.notify_one();
}

void Workers::Serve() {
  while (true) {
    SpinBriefly([&] { return queued_ > 0; });
    std::unique_lock lock(mutex_);
    submitted_.wait(lock, [&] { return joining_ || !queue_.empty(); });
    if (joining_) return;
    auto job = running_.insert(running_.end(), std::move(queue_.front()));
    queue_.pop_front();
    --queued_;

    lock.unlock();
    job->work();
    job->work = nullptr;  // What it captured may be slow to destroy, so do that without the lock.
    lock.lock();

    running_.erase(job);
    finished_.notify_all();
  }
}

void Workers::Drain(size_t stuck) {
  std::unique_lock lock(mutex_);
  queue_.clear();
  queued_ = 0;
  for (auto& job : running_) {
    if (job.cancel) job.cancel();
  }
  finished_.wait(lock, [&] { return running_.size() <= stuck; });
}

void Workers::Join() {
  {
    std::lock_guard lock(mutex_);
    joining_ = true;
  }
  submitted_.notify_all();
  for (auto& thread : threads_) thread.join();
  threads_.clear();
}

}  // namespace sinter::ort
