#include "jobs.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "../common/platform.h"

namespace sinter {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr size_t kMaxThreads = 16;
// Work that nobody waits for leaves the other threads, and cores, to requests.
constexpr size_t kMaxUnhurried = 6;
// NVRTC recurses as deeply as an expression nests.
constexpr size_t kStackBytes = 64 << 20;
// How long the end of a thread, or of the process, waits for work that cannot be interrupted.
constexpr std::chrono::milliseconds kGrace{1000};

bool StartThread(const char* name, void* (*body)(void*)) { return platform::StartThread(name, kStackBytes, body); }

}  // namespace

class JobPool {
 public:
  // Never destroyed, since its threads last until the process is gone.
  static JobPool& Get() {
    static auto& pool = *new JobPool;
    return pool;
  }

  void Add(std::shared_ptr<Job> job) {
    platform::GuardExit<StopAll>();
    Lock lock(mutex_);
    if (threads_ == 0 && !AddThread()) throw std::runtime_error("no thread could be started");
    unhurried_.push_back(std::move(job));
    Wake();
  }

  void Hurry(Job& job) {
    Lock lock(mutex_);
    if (job.hurried_.exchange(true)) return;
    if (auto found = Find(unhurried_, job); found != unhurried_.end())
      hurried_.splice(hurried_.end(), unhurried_, found);
    Wake();
  }

  void Wait(Job& job, std::chrono::milliseconds limit) {
    Lock lock(mutex_);
    ended_.wait_for(lock, limit, [&] { return job.done(); });
  }

  void Watch(Job& job, std::function<void()> listener) {
    Lock lock(mutex_);
    job.listener_ = std::move(listener);
    if (job.done()) Announce(job);
  }

  template <typename Chosen>
  void Cancel(Chosen chosen) {
    // Destroyed after the lock is given up, because what they hold may call `Dispose`.
    std::deque<Job::Work> dropped;
    Lock lock(mutex_);
    for (auto& job : running_) {
      if (chosen(*job)) job->cancelled_ = true;
    }
    for (Jobs* queue : {&hurried_, &unhurried_}) {
      queue->remove_if([&](const std::shared_ptr<Job>& job) {
        if (!chosen(*job)) return false;
        dropped.push_back(std::exchange(job->work_, nullptr));
        job->error_ = "the job was cancelled";
        Announce(*job);
        return true;
      });
    }
  }

  void AwaitOwner(const void* owner) {
    Lock lock(mutex_);
    auto ended = [&] {
      auto owned = [&](const auto& job) { return job->owner_ == owner; };
      return std::none_of(running_.begin(), running_.end(), owned) && disposals_.empty() && !disposing_;
    };
    // The main thread may never have used the pool, and then has no guard of its own.
    if (!ended_.wait_for(lock, kGrace, ended)) platform::SkipCleanUpUnless<StopAll>();
  }

  void AddDisposal(std::function<void()> disposal) {
    Lock lock(mutex_);
    disposals_.push_back(std::move(disposal));
    if (!hasDisposer_) hasDisposer_ = StartThread("sinter-dispose", [](void*) { return Get().DisposeForever(); });
    disposable_.notify_one();
  }

  bool IsStopped() {
    Lock lock(mutex_);
    return stoppedAt_.has_value();
  }

 private:
  using Jobs = std::list<std::shared_ptr<Job>>;

  static Jobs::iterator Find(Jobs& jobs, const Job& job) {
    return std::find_if(jobs.begin(), jobs.end(), [&](const auto& each) { return each.get() == &job; });
  }

  // The libraries' static destructors would pull the ground from under a running job, so they run only after this
  // succeeds.
  static bool StopAll() { return Get().Stop(); }

  // Starts nothing more. Gives whether all work has ended within the grace, which runs from the first call.
  bool Stop() {
    Cancel([](const Job&) { return true; });
    Lock lock(mutex_);
    if (!stoppedAt_) stoppedAt_ = Clock::now();
    return ended_.wait_until(lock, *stoppedAt_ + kGrace, [&] { return running_.empty() && !disposing_; });
  }

  void Announce(Job& job) {
    job.done_ = true;
    if (auto listener = std::exchange(job.listener_, nullptr)) listener();
    ended_.notify_all();
  }

  size_t Startable() const {
    if (stoppedAt_) return 0;
    size_t busy = std::count_if(running_.begin(), running_.end(), [](const auto& job) { return !job->hurried_; });
    return hurried_.size() + std::min(unhurried_.size(), maxUnhurried_ - std::min(busy, maxUnhurried_));
  }

  bool AddThread() {
    if (threads_ == maxThreads_ || !StartThread("sinter-job", [](void*) { return Get().WorkForever(); })) return false;
    ++threads_;
    return true;
  }

  void Wake() {
    size_t startable = Startable();
    if (threads_ - running_.size() < startable) AddThread();
    if (startable > 0) startable_.notify_one();
  }

  void* WorkForever() {
    Lock lock(mutex_);
    for (;;) {
      startable_.wait(lock, [&] { return Startable() > 0; });
      Jobs& queue = hurried_.empty() ? unhurried_ : hurried_;
      auto place = queue.begin();
      running_.splice(running_.end(), queue, place);
      Job& job = **place;
      Wake();
      lock.unlock();
      try {
        job.work_(job);
      } catch (const std::exception& failure) {
        job.error_ = failure.what();
      }
      job.work_ = nullptr;
      lock.lock();
      Announce(job);
      running_.erase(place);
    }
  }

  void* DisposeForever() {
    Lock lock(mutex_);
    for (;;) {
      disposable_.wait(lock, [&] { return !disposals_.empty() && !stoppedAt_; });
      auto disposal = std::move(disposals_.front());
      disposals_.pop_front();
      disposing_ = true;
      lock.unlock();
      disposal();
      disposal = nullptr;
      lock.lock();
      disposing_ = false;
      ended_.notify_all();
    }
  }

  const size_t maxThreads_ = std::clamp<size_t>(std::thread::hardware_concurrency(), 2, kMaxThreads);
  const size_t maxUnhurried_ = std::min(maxThreads_ / 2, kMaxUnhurried);
  std::mutex mutex_;
  std::condition_variable startable_, disposable_, ended_;
  Jobs hurried_, unhurried_, running_;
  size_t threads_ = 0;
  std::deque<std::function<void()>> disposals_;
  bool hasDisposer_ = false, disposing_ = false;
  std::optional<Clock::time_point> stoppedAt_;
};

std::shared_ptr<Job> Job::Start(const void* owner, Work work) {
  auto job = std::make_shared<Job>();
  job->owner_ = owner;
  job->work_ = std::move(work);
  JobPool::Get().Add(job);
  return job;
}

void Job::EndAll(const void* owner, bool wait) {
  JobPool::Get().Cancel([&](const Job& job) { return job.owner_ == owner; });
  // The main thread's end is the process's, which has no need of the disposals.
  if (wait && !platform::IsMainThread()) JobPool::Get().AwaitOwner(owner);
}

void Job::Hurry() { JobPool::Get().Hurry(*this); }

void Job::Wait(std::chrono::milliseconds limit) {
  Hurry();
  JobPool::Get().Wait(*this, limit);
}

void Job::Cancel() {
  JobPool::Get().Cancel([&](const Job& job) { return &job == this; });
}

void Job::Watch(std::function<void()> listener) { JobPool::Get().Watch(*this, std::move(listener)); }

bool IsExiting() { return JobPool::Get().IsStopped(); }

void Dispose(std::function<void()> disposal) { JobPool::Get().AddDisposal(std::move(disposal)); }

}  // namespace sinter
