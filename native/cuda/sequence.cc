#include "sequence.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "ranges.h"

namespace sinter {
namespace {

using Nodes = std::vector<CUgraphNode>;

// After a load that took longer than this, the next waits as long.
constexpr std::chrono::milliseconds kLoadGap{5};

void Queue(const Sequence& sequence, size_t index, Stream& stream, bool programmatic) {
  static const std::string& unnamed = *new std::string;
  const Launch& launch = sequence.launches[index];
  Range range(index < sequence.labels.size() ? sequence.labels[index] : unnamed);
  launch.task->Launch({sequence.words.data() + launch.start, launch.count, launch.blocks, launch.threads, programmatic},
                      stream);
}

// What the next launch on a capturing stream would wait for.
Nodes Frontier(CUstream stream) {
  CUstreamCaptureStatus status;
  const CUgraphNode* nodes = nullptr;
  size_t count = 0;
  Check(Driver().cuStreamGetCaptureInfo_v2(stream, &status, nullptr, nullptr, &nodes, &count), "capturing a graph");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) throw std::runtime_error("the capture was interrupted");
  return {nodes, nodes + count};
}

void Record(const Sequence& sequence, Stream& stream) {
  std::vector<Nodes> ends;
  for (size_t i = 0; i < sequence.launches.size(); ++i) {
    const Dependencies& dependencies = sequence.dependencies.at(i);
    if (dependencies.after) {
      Nodes awaited;
      for (size_t earlier : *dependencies.after) {
        const Nodes& end = ends.at(earlier);
        awaited.insert(awaited.end(), end.begin(), end.end());
      }
      std::sort(awaited.begin(), awaited.end());
      awaited.erase(std::unique(awaited.begin(), awaited.end()), awaited.end());
      Check(Driver().cuStreamUpdateCaptureDependencies(stream.handle(), awaited.data(), awaited.size(),
                                                       CU_STREAM_SET_CAPTURE_DEPENDENCIES),
            "ordering a graph");
    }
    Queue(sequence, i, stream, dependencies.programmatic && Frontier(stream.handle()).size() == 1);
    ends.push_back(Frontier(stream.handle()));
  }
}

template <typename Launches>
Owned<CUgraphExec> Capture(Context& context, Launches launches) {
  auto stream = context.BorrowSideStream();
  auto lock = context.LockForCapture();
  // The relaxed mode lets a library load its kernels meanwhile, and forbids other threads nothing.
  Check(Driver().cuStreamBeginCapture(stream->handle(), CU_STREAM_CAPTURE_MODE_RELAXED), "starting a capture");
  std::exception_ptr failure;
  try {
    launches(*stream);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  // The capture must end even after a failure, or the stream stays unusable.
  CUgraph captured = nullptr;
  CUresult status = Driver().cuStreamEndCapture(stream->handle(), &captured);
  Owned<CUgraph> graph(captured, Driver().cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  Check(status, "capturing a graph");
  return Make("building a graph", Driver().cuGraphExecDestroy, Driver().cuGraphInstantiateWithFlags, graph.get(), 0ull);
}

}  // namespace

void Run(const Sequence& sequence, Stream& stream) {
  for (size_t i = 0; i < sequence.launches.size(); ++i) {
    try {
      Queue(sequence, i, stream, false);
    } catch (const std::exception& failure) {
      throw LaunchError(failure.what(), i);
    }
  }
}

void Preload(Context& context, const Task& task, const Job& job) {
  // Never destroyed, since a job may outlast the process's exit.
  static auto& loading = *new std::timed_mutex;
  std::unique_lock turn(loading, std::defer_lock);
  while (!job.hurried() && !job.cancelled() && !turn.try_lock_for(std::chrono::milliseconds(1))) continue;
  if (job.cancelled()) return;
  auto start = std::chrono::steady_clock::now();
  // They are aligned and far apart, and are never read.
  std::vector<uint64_t> addresses(task.addresses());
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i] = (uint64_t{1} << 46) + (uint64_t{i} << 40);
  try {
    Capture(context, [&](Stream& stream) { task.Launch({addresses.data(), addresses.size()}, stream); });
  } catch (const std::exception&) {
    // Its first launch loads them after all, or says what is wrong.
  }
  if (!job.hurried() && std::chrono::steady_clock::now() - start > kLoadGap) std::this_thread::sleep_for(kLoadGap);
}

std::vector<float> Timing::Milliseconds() const {
  std::vector<float> times(marks.size() - 1);
  for (size_t i = 0; i < times.size(); ++i) {
    Check(Driver().cuEventElapsedTime(&times[i], marks[i].get(), marks[i + 1].get()), "reading a timer");
  }
  return times;
}

Replay::Replay(std::shared_ptr<Context> context, const Sequence& sequence, size_t repeats)
    : context_(std::move(context)), tasks_(sequence.tasks) {
  executable_ = Capture(*context_, [&](Stream& stream) {
    for (size_t i = 0; i < repeats; ++i) Record(sequence, stream);
  });
}

void Replay::Run() const { Check(Driver().cuGraphLaunch(executable_.get(), context_->stream()), "launching a graph"); }

Timing Replay::Time(size_t runs) const {
  Timing timing{context_, {}};
  for (size_t i = 0; i <= runs; ++i) timing.marks.push_back(MakeEvent(CU_EVENT_DEFAULT));
  auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i <= runs; ++i) {
    if (i > 0) Run();
    Check(Driver().cuEventRecord(timing.marks[i].get(), context_->stream()), "recording an event");
  }
  timing.queuingMilliseconds =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  return timing;
}

}  // namespace sinter
