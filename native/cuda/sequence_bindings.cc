#include "bindings.h"
#include "kernel.h"
#include "sequence.h"

namespace sinter {
namespace {

constexpr size_t kMaxRepeats = 1024;

struct Event {
  std::shared_ptr<Context> context;
  Owned<CUevent> event;
};

// Reads a Float64Array of integers from its start to its end.
class Words {
 public:
  explicit Words(Napi::Value value) : span_(ElementsOf<double>(value, napi_float64_array)) {}

  size_t left() const { return span_.size - next_; }

  int64_t Next() {
    if (left() == 0) throw std::invalid_argument("the words end too soon");
    return Integer(span_.data[next_++]);
  }

  size_t NextBelow(size_t limit) {
    uint64_t word = Next();
    if (word >= limit) throw std::invalid_argument("a word is out of range");
    return word;
  }

 private:
  Span<double> span_;
  size_t next_ = 0;
};

Sequence ReadSequence(Napi::Value tasks, Napi::Value packed, Napi::Value labels) {
  Sequence sequence;
  sequence.tasks = ListOf(tasks, [](Napi::Value task) { return Handle<Task>::Get(task); });
  if (!labels.IsUndefined()) sequence.labels = ListOf(labels, Text);
  Words words(packed);
  sequence.words.reserve(words.left());
  while (words.left() > 0) {
    const Task* task = sequence.tasks[words.NextBelow(sequence.tasks.size())].get();
    unsigned blocks = words.NextBelow(size_t{INT32_MAX} + 1);
    unsigned threads = words.NextBelow(1024 + 1);
    size_t count = words.NextBelow(words.left());
    sequence.launches.push_back({task, sequence.words.size(), count, blocks, threads});
    for (size_t i = 0; i < count; ++i) sequence.words.push_back(words.Next());
  }
  return sequence;
}

std::vector<Dependencies> ReadDependencies(Napi::Value packed, size_t launches) {
  Words words(packed);
  std::vector<Dependencies> all(launches);
  for (size_t i = 0; i < launches; ++i) {
    all[i].programmatic = words.NextBelow(2);
    int64_t count = words.Next();
    if (count >= 0) all[i].after.emplace();
    while (count-- > 0) all[i].after->push_back(words.NextBelow(i));
  }
  return all;
}

size_t Repeats(Napi::Value value) {
  size_t repeats = Count(value);
  if (repeats > kMaxRepeats) throw std::invalid_argument("those are too many repeats");
  return repeats;
}

void ExportTimers(Napi::Object exports) {
  Export(exports, "timeReplay", [](Call call) {
    Entered(call);
    auto timing = Handle<Replay>::Get(call[1])->Time(Repeats(call[2]));
    return Handle<Timing>::New(call.Env(), std::make_shared<Timing>(std::move(timing)));
  });
  Export(exports, "readTiming", [](Call call) {
    Entered(call);
    const Timing& timing = *Handle<Timing>::Get(call[1]);
    auto result = Napi::Object::New(call.Env());
    result["runs"] = ArrayOf(call.Env(), timing.Milliseconds(), [](float time) { return double{time}; });
    result["queuing"] = timing.queuingMilliseconds;
    return result;
  });
  Export(exports, "recordEvent", [](Call call) {
    auto recorded = std::make_shared<Event>(Event{Entered(call).context, MakeEvent()});
    Check(Driver().cuEventRecord(recorded->event.get(), recorded->context->stream()), "recording an event");
    return Handle<Event>::New(call.Env(), recorded);
  });
  Export(exports, "isEventDone", [](Call call) {
    Entered(call);
    CUresult status = Driver().cuEventQuery(Handle<Event>::Get(call[1])->event.get());
    if (status != CUDA_ERROR_NOT_READY) Check(status, "waiting for the GPU");
    return Napi::Boolean::New(call.Env(), status == CUDA_SUCCESS);
  });
  Export(exports, "waitForEvent", [](Call call) {
    Entered(call);
    Check(Driver().cuEventSynchronize(Handle<Event>::Get(call[1])->event.get()), "waiting for the GPU");
  });
}

}  // namespace

void ExportSequences(Napi::Object exports) {
  ExportTimers(exports);
  Export(exports, "loadKernel", [](Call call) {
    auto [data, size] = Bytes(call[1]);
    size_t shared = call[3].IsUndefined() ? 0 : Count(call[3]);
    return StartGpuJob<Task>(
        call, [binary = std::string(data, size), count = Count(call[2]), shared](auto context, const Job&) {
          return LoadKernel(context, binary, count, shared);
        });
  });
  Export(exports, "run", [](Call call) {
    Sequence sequence = ReadSequence(call[1], call[2], call[3]);
    try {
      Run(sequence, Entered(call).context->main());
    } catch (const LaunchError& failure) {
      auto error = Napi::Error::New(call.Env(), failure.what());
      error.Set("launch", static_cast<double>(failure.launch));
      throw error;
    }
  });
  Export(exports, "capture", [](Call call) {
    Sequence sequence = ReadSequence(call[1], call[2], call[5]);
    sequence.dependencies = ReadDependencies(call[3], sequence.launches.size());
    return StartGpuJob<Replay>(call,
                               [sequence = std::move(sequence), repeats = Repeats(call[4])](auto context, const Job&) {
                                 return std::make_shared<Replay>(context, sequence, repeats);
                               });
  });
  Export(exports, "replay", [](Call call) {
    Entered(call);
    Handle<Replay>::Get(call[1])->Run();
  });
  Export(exports, "releaseReplay", [](Call call) { Handle<Replay>::Get(call[1]).reset(); });
}

}  // namespace sinter
