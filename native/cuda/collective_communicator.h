#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "collective_library.h"
#include "context.h"

namespace sinter {

// An NCCL communicator, with a thread that aborts it when a collective cannot finish. The JavaScript thread cannot do
// that, because it may be waiting for that very collective.
class Communicator {
 public:
  struct Failure {
    // The results of this many collectives are sound.
    uint64_t finished;
    std::string reason;
  };

  // Blocks until every rank has come. `alarm` must outlive the communicator. It is read for word of a failure
  // elsewhere, and written for one here.
  Communicator(std::shared_ptr<Context> context, const NcclId& id, int rank, int size,
               std::chrono::milliseconds timeout, int32_t* alarm);
  ~Communicator() { Abort(); }

  // Has `start` queue one collective on the context's stream.
  void Queue(const std::function<NcclResult(NcclComm, CUstream)>& start);
  std::optional<Failure> failure();
  // Ends the collectives, finished or not, and frees NCCL's resources.
  void Abort();

 private:
  using Clock = std::chrono::steady_clock;

  // These three need the lock.
  NcclResult Inspect();
  void Fail(std::string reason);
  void Await(NcclResult started);

  void Watch();

  std::shared_ptr<Context> context_;
  std::chrono::milliseconds timeout_;
  int32_t* alarm_;
  std::mutex mutex_;
  std::condition_variable failed_;
  Owned<NcclComm> comm_;
  // One for each collective that is not known to have finished, oldest first.
  std::deque<Owned<CUevent>> pending_;
  uint64_t finished_ = 0;
  Clock::time_point progressed_;
  std::optional<Failure> failure_;
  std::thread watchdog_;
};

}  // namespace sinter
