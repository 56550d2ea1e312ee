#pragma once

#include <optional>

#include "jobs.h"
#include "task.h"

namespace sinter {

struct Launch {
  const Task* task;
  // Its arguments' place among the sequence's words.
  size_t start, count;
  unsigned blocks, threads;
};

// What a launch waits for in a graph. Without `after`, that is the launch before it.
struct Dependencies {
  std::optional<std::vector<size_t>> after;
  bool programmatic = false;
};

struct Sequence {
  std::vector<std::shared_ptr<Task>> tasks;
  std::vector<uint64_t> words;
  std::vector<Launch> launches;
  // Each of these is empty, or has an item for each launch.
  std::vector<Dependencies> dependencies;
  std::vector<std::string> labels;
};

// A launch that was refused. Those before it are queued, and none after it.
struct LaunchError : std::runtime_error {
  LaunchError(const char* message, size_t launch) : std::runtime_error(message), launch(launch) {}
  size_t launch;
};

// Queues the launches one by one, or throws a `LaunchError`.
void Run(const Sequence& sequence, Stream& stream);

// Has a library load a task's kernels now, which it otherwise does in their first launch. Nothing runs.
// Loading holds up every thread's launches, so jobs that nobody waits for take turns, and leave a gap for a run.
void Preload(Context& context, const Task& task, const Job& job);

// The events around some runs of a graph.
struct Timing {
  std::shared_ptr<Context> context;
  std::vector<Owned<CUevent>> marks;
  // The host's time for queuing them, of which an idle GPU's wait counts among the runs' times.
  double queuingMilliseconds = 0;

  // Of each run. The GPU must have passed the last mark.
  std::vector<float> Milliseconds() const;
};

// A sequence captured as a CUDA graph, with its addresses fixed. It is recorded on a side stream, and runs on the main.
class Replay {
 public:
  Replay(std::shared_ptr<Context> context, const Sequence& sequence, size_t repeats);
  void Run() const;
  // Queues the runs, and does not wait.
  Timing Time(size_t runs) const;

 private:
  std::shared_ptr<Context> context_;
  // Keeps the kernels loaded.
  std::vector<std::shared_ptr<Task>> tasks_;
  Owned<CUgraphExec> executable_;
};

}  // namespace sinter
