#include "sequence.h"

#include <algorithm>

namespace sinter {

void Run(Sequence& sequence, const Addresses& addresses) {
  for (auto& [task, slots, arguments] : sequence) {
    for (size_t i = 0; i < slots.size(); ++i) arguments.words.at(i) = addresses.at(slots[i]);
    task->Launch(arguments);
  }
}

Replay::Replay(std::shared_ptr<Context> context, Sequence sequence, const Addresses& addresses, int repeats)
    : context_(std::move(context)), sequence_(std::move(sequence)) {
  CUstream stream = context_->stream();
  Check(Driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "starting a capture");
  std::exception_ptr failure;
  try {
    for (int i = 0; i < repeats; ++i) sinter::Run(sequence_, addresses);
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
