#include "collective_communicator.h"

#include <stdexcept>

namespace sinter {
namespace {

using namespace std::chrono_literals;

constexpr auto kWatchInterval = 10ms;
// An aborted kernel runs on without waiting, and may hand its peers rubbish. So they get this long to hear of it first.
constexpr auto kNotice = 500ms;

}  // namespace

Communicator::Communicator(std::shared_ptr<Context> context, const NcclId& id, int rank, int size,
                           std::chrono::milliseconds timeout, int32_t* alarm)
    : context_(std::move(context)), timeout_(timeout), alarm_(alarm) {
  NcclConfig config;
  NcclComm comm = nullptr;
  NcclResult started = Nccl().ncclCommInitRankConfig(&comm, size, id, rank, &config);
  comm_ = Owned<NcclComm>(comm, Nccl().ncclCommAbort);
  Await(started);
  watchdog_ = std::thread(&Communicator::Watch, this);
}

void Communicator::Queue(const std::function<NcclResult(NcclComm, CUstream)>& start) {
  auto end = MakeEvent();
  std::unique_lock lock(mutex_);
  if (failure_) throw std::runtime_error(failure_->reason);
  Await(start(comm_.get(), context_->stream()));
  // Recording blocks while the stream is full, which only the watchdog can end.
  lock.unlock();
  CUresult recorded = Driver().cuEventRecord(end.get(), context_->stream());
  lock.lock();
  if (recorded != CUDA_SUCCESS) Fail("the GPU failed");
  Check(recorded, "recording an event");
  if (pending_.empty()) progressed_ = Clock::now();
  pending_.push_back(std::move(end));
}

std::optional<Communicator::Failure> Communicator::failure() {
  std::lock_guard lock(mutex_);
  Inspect();
  return failure_;
}

void Communicator::Abort() {
  {
    std::lock_guard lock(mutex_);
    Inspect();
    Fail("the group was closed");
  }
  if (watchdog_.joinable()) watchdog_.join();
}

NcclResult Communicator::Inspect() {
  NcclResult state = NcclResult::kSuccess;
  if (failure_) return state;
  while (!pending_.empty() && Driver().cuEventQuery(pending_.front().get()) == CUDA_SUCCESS) {
    pending_.pop_front();
    finished_++;
    progressed_ = Clock::now();
  }
  NcclResult asked = Nccl().ncclCommGetAsyncError(comm_.get(), &state);
  if (asked != NcclResult::kSuccess) state = asked;
  if (__atomic_load_n(alarm_, __ATOMIC_SEQ_CST) != 0) {
    Fail("a rank was lost");
  } else if (state != NcclResult::kSuccess && state != NcclResult::kInProgress) {
    Fail("NCCL failed: " + Describe(state));
  } else if (!pending_.empty() && Clock::now() - progressed_ > timeout_) {
    Fail("a collective did not finish within " + std::to_string(timeout_.count()) + " ms");
  }
  return state;
}

void Communicator::Fail(std::string reason) {
  if (failure_) return;
  failure_ = Failure{finished_, std::move(reason)};
  __atomic_store_n(alarm_, 1, __ATOMIC_SEQ_CST);
  failed_.notify_all();
}

// Waits for NCCL's own thread to have queued the work, which the first time means connecting to the other ranks.
void Communicator::Await(NcclResult started) {
  if (started != NcclResult::kSuccess && started != NcclResult::kInProgress) Fail("NCCL failed: " + Describe(started));
  auto start = Clock::now();
  while (Inspect() == NcclResult::kInProgress) {
    auto waited = Clock::now() - start;
    if (waited > timeout_)
      Fail("NCCL did not reach the other ranks within " + std::to_string(timeout_.count()) + " ms");
    if (waited > 1ms)
      std::this_thread::sleep_for(200us);
    else
      std::this_thread::yield();
  }
  if (failure_) throw std::runtime_error(failure_->reason);
}

void Communicator::Watch() {
  Driver().cuCtxSetCurrent(context_->handle());
  std::unique_lock lock(mutex_);
  while (!failure_) {
    failed_.wait_for(lock, kWatchInterval);
    Inspect();
  }
  bool busy = !pending_.empty();
  lock.unlock();
  if (busy) std::this_thread::sleep_for(kNotice);
  // Nothing touches the communicator once it has failed.
  comm_.reset();
}

}  // namespace sinter
