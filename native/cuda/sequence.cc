#include "sequence.h"

#include <algorithm>
#include <stdexcept>

#include "ranges.h"

namespace sinter {
namespace {

using Nodes = std::vector<CUgraphNode>;

void Queue(Launch& launch, const Addresses& addresses, bool early) {
  for (size_t i = 0; i < launch.slots.size(); ++i) launch.arguments.words.at(i) = addresses.at(launch.slots[i]);
  launch.arguments.early = early;
  Range range(launch.label);
  launch.task->Launch(launch.arguments);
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

void Record(CUstream stream, Sequence& sequence, const Addresses& addresses) {
  std::vector<Nodes> ends;
  for (Launch& launch : sequence) {
    if (launch.after) {
      Nodes awaited;
      for (size_t earlier : *launch.after) {
        const Nodes& end = ends.at(earlier);
        awaited.insert(awaited.end(), end.begin(), end.end());
      }
      std::sort(awaited.begin(), awaited.end());
      awaited.erase(std::unique(awaited.begin(), awaited.end()), awaited.end());
      Check(Driver().cuStreamUpdateCaptureDependencies(stream, awaited.data(), awaited.size(),
                                                       CU_STREAM_SET_CAPTURE_DEPENDENCIES),
            "ordering a graph");
    }
    Queue(launch, addresses, launch.early && Frontier(stream).size() == 1);
    ends.push_back(Frontier(stream));
  }
}

}  // namespace

void Run(Sequence& sequence, const Addresses& addresses) {
  for (Launch& launch : sequence) Queue(launch, addresses, false);
}

Replay::Replay(std::shared_ptr<Context> context, Sequence sequence, const Addresses& addresses, int repeats)
    : context_(std::move(context)), sequence_(std::move(sequence)) {
  CUstream stream = context_->stream();
  Check(Driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "starting a capture");
  std::exception_ptr failure;
  try {
    for (int i = 0; i < repeats; ++i) Record(stream, sequence_, addresses);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  // The capture must end even after a failure, or the stream stays unusable.
  CUgraph captured = nullptr;
  CUresult status = Driver().cuStreamEndCapture(stream, &captured);
  Owned<CUgraph> graph(captured, Driver().cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  Check(status, "capturing a graph");
  executable_ =
      Make("building a graph", Driver().cuGraphExecDestroy, Driver().cuGraphInstantiateWithFlags, graph.get(), 0ull);
}

void Replay::Run() const { Check(Driver().cuGraphLaunch(executable_.get(), context_->stream()), "launching a graph"); }

float Replay::Time() const {
  Owned<CUevent> marks[] = {MakeEvent(CU_EVENT_DEFAULT), MakeEvent(CU_EVENT_DEFAULT), MakeEvent(CU_EVENT_DEFAULT)};
  // An untimed run goes first, so that the GPU is busy while the others are queued.
  for (auto& mark : marks) {
    Run();
    Check(Driver().cuEventRecord(mark.get(), context_->stream()), "recording an event");
  }
  context_->Synchronize();
  float first = 0, second = 0;
  Check(Driver().cuEventElapsedTime(&first, marks[0].get(), marks[1].get()), "reading a timer");
  Check(Driver().cuEventElapsedTime(&second, marks[1].get(), marks[2].get()), "reading a timer");
  return std::min(first, second);
}

}  // namespace sinter
