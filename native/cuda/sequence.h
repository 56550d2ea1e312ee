#pragma once

#include <optional>

#include "task.h"

namespace sinter {

struct Launch {
  std::shared_ptr<Task> task;
  // Positions in a run's table of addresses. They fill the first of `arguments.words`.
  std::vector<size_t> slots;
  Arguments arguments;
  // These two count only in a graph. Without `after`, a launch waits for the one before it.
  std::optional<std::vector<size_t>> after;
  bool early = false;
  std::string label;
};

using Sequence = std::vector<Launch>;
using Addresses = std::vector<uint64_t>;

// Queues the launches one by one.
void Run(Sequence& sequence, const Addresses& addresses);

// A sequence captured as a CUDA graph, with its addresses fixed.
class Replay {
 public:
  Replay(std::shared_ptr<Context> context, Sequence sequence, const Addresses& addresses, int repeats = 1);
  void Run() const;
  // Runs three times, and gives the GPU's milliseconds for the faster of the last two.
  float Time() const;

 private:
  std::shared_ptr<Context> context_;
  // Keeps the kernels loaded.
  Sequence sequence_;
  Owned<CUgraphExec> executable_;
};

}  // namespace sinter
