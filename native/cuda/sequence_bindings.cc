#include "bindings.h"
#include "kernel.h"
#include "sequence.h"

namespace sinter {
namespace {

constexpr size_t kMostRepeats = 1024;

Launch ReadLaunch(Napi::Value value) {
  Launch launch{Handle<Task>::Get(Field(value, "task")), ListOf(Field(value, "slots"), Count), {}, {}, false, {}};
  if (auto label = Field(value, "label"); !label.IsUndefined()) launch.label = Text(label);
  if (auto after = Field(value, "after"); !after.IsUndefined()) launch.after = ListOf(after, Count);
  launch.arguments.words.resize(launch.slots.size());
  if (auto grid = Field(value, "grid"); !grid.IsUndefined()) {
    for (int64_t size : Integers(Field(grid, "sizes"))) launch.arguments.words.push_back(size);
    size_t blocks = Count(Field(grid, "blocks")), threads = Count(Field(grid, "threads"));
    if (blocks > INT32_MAX || threads > 1024) throw std::invalid_argument("the grid is too large");
    launch.arguments.blocks = blocks;
    launch.arguments.threads = threads;
    if (auto early = Field(grid, "early"); !early.IsUndefined()) launch.early = Flag(early);
  }
  return launch;
}

Sequence ReadSequence(Napi::Value value) { return ListOf(value, ReadLaunch); }

Addresses ReadAddresses(Napi::Value value) {
  auto [data, size] = ElementsOf<double>(value, napi_float64_array);
  Addresses addresses(size);
  for (size_t i = 0; i < size; ++i) addresses[i] = Integer(data[i]);
  return addresses;
}

}  // namespace

void ExportSequences(Napi::Object exports) {
  Export(exports, "loadKernel", [](Call call) {
    auto [data, size] = Bytes(call[1]);
    return Handle<Task>::New(call.Env(), LoadKernel(Entered(call).context, std::string(data, size), Count(call[2])));
  });
  Export(exports, "run", [](Call call) {
    Entered(call);
    Sequence sequence = ReadSequence(call[1]);
    Run(sequence, ReadAddresses(call[2]));
  });
  Export(exports, "capture", [](Call call) {
    if (Count(call[3]) > kMostRepeats) throw std::invalid_argument("those are too many repeats");
    auto replay = std::make_shared<Replay>(Entered(call).context, ReadSequence(call[1]), ReadAddresses(call[2]),
                                           static_cast<int>(Count(call[3])));
    return Handle<Replay>::New(call.Env(), replay);
  });
  Export(exports, "replay", [](Call call) {
    Entered(call);
    Handle<Replay>::Get(call[1])->Run();
  });
  Export(exports, "timeReplay", [](Call call) {
    Entered(call);
    return Number(call, Handle<Replay>::Get(call[1])->Time());
  });
  Export(exports, "releaseReplay", [](Call call) {
    Entered(call);
    Handle<Replay>::Get(call[1]).reset();
  });
}

}  // namespace sinter
