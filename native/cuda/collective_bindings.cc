#include <cstring>

#include "bindings.h"
#include "collective_communicator.h"

namespace sinter {
namespace {

struct Member {
  std::shared_ptr<Context> context;
  // Keeps the memory that the communicator watches.
  Napi::ObjectReference alarm;
  std::optional<Communicator> communicator;
};

// The communicator that is a call's first argument, with its GPU made current.
Communicator& CommunicatorOf(Call call) {
  Member& member = *Handle<Member>::Get(call[0]);
  member.context->Enter();
  return *member.communicator;
}

int Small(Napi::Value value) {
  size_t count = Count(value);
  if (count > INT32_MAX) throw std::invalid_argument("expected a smaller number");
  return static_cast<int>(count);
}

// Makes the later work of `later` wait for what `earlier` has queued so far, and leaves `later` current.
void Order(const Context& earlier, const Context& later) {
  earlier.Enter();
  auto event = MakeEvent();
  Check(Driver().cuEventRecord(event.get(), earlier.stream()), "recording an event");
  later.Enter();
  Check(Driver().cuStreamWaitEvent(later.stream(), event.get(), 0), "ordering a copy");
}

void Copy(const Context& target, CUdeviceptr to, const Context& source, CUdeviceptr from, size_t bytes) {
  if (&target == &source) return Check(Driver().cuMemcpyDtoDAsync(to, from, bytes, target.stream()), "copying");
  Order(source, target);
  Check(Driver().cuMemcpyPeerAsync(to, target.handle(), from, source.handle(), bytes, target.stream()),
        "copying between GPUs");
  // The source may hand out the buffer again as soon as it is freed.
  Order(target, source);
}

Napi::Value OpenCommunicator(Call call) {
  auto member = std::make_shared<Member>();
  member->context = Entered(call).context;
  int rank = Small(Field(call[1], "rank")), size = Small(Field(call[1], "size"));
  std::chrono::milliseconds timeout(Small(Field(call[1], "timeoutMs")));
  Napi::Value given = Field(call[1], "alarm");
  auto [bytes, length] = Bytes(Field(call[1], "id"));
  auto alarm = ElementsOf<int32_t>(given, napi_int32_array);
  NcclId id;
  if (length != sizeof id || alarm.size == 0) throw std::invalid_argument("expected an id and an alarm");
  std::memcpy(&id, bytes, sizeof id);
  member->alarm = Napi::Persistent(given.As<Napi::Object>());
  member->communicator.emplace(member->context, id, rank, size, timeout, alarm.data);
  return Handle<Member>::New(call.Env(), member);
}

}  // namespace

void ExportCollectives(Napi::Object exports) {
  Export(exports, "copy", [](Call call) {
    const Context& source = *Handle<Gpu>::Get(call[2])->context;
    Copy(*Entered(call).context, Count(call[1]), source, Count(call[3]), Count(call[4]));
  });
  Export(exports, "openNccl", [](Call call) { return Number(call, OpenNccl(Text(call[0]))); });
  Export(exports, "newCommunicatorId", [](Call call) {
    NcclId id;
    Check(Nccl().ncclGetUniqueId(&id), "starting NCCL");
    return Napi::Buffer<char>::Copy(call.Env(), id.bytes, sizeof id);
  });
  Export(exports, "openCommunicator", OpenCommunicator);
  Export(exports, "allReduce", [](Call call) {
    size_t from = Count(call[1]), to = Count(call[2]), count = Count(call[3]);
    int type = Small(call[4]);
    CommunicatorOf(call).Queue([&](NcclComm comm, CUstream stream) {
      return Nccl().ncclAllReduce(from, to, count, type, kNcclSum, comm, stream);
    });
  });
  Export(exports, "broadcast", [](Call call) {
    size_t from = Count(call[1]), to = Count(call[2]), bytes = Count(call[3]);
    int root = Small(call[4]);
    CommunicatorOf(call).Queue([&](NcclComm comm, CUstream stream) {
      return Nccl().ncclBroadcast(from, to, bytes, kNcclUint8, root, comm, stream);
    });
  });
  Export(exports, "allGather", [](Call call) {
    size_t from = Count(call[1]), to = Count(call[2]), bytes = Count(call[3]);
    CommunicatorOf(call).Queue([&](NcclComm comm, CUstream stream) {
      return Nccl().ncclAllGather(from, to, bytes, kNcclUint8, comm, stream);
    });
  });
  Export(exports, "communicatorFailure", [](Call call) -> Napi::Value {
    auto failure = CommunicatorOf(call).failure();
    if (!failure) return call.Env().Undefined();
    auto result = Napi::Object::New(call.Env());
    result["finished"] = static_cast<double>(failure->finished);
    result["reason"] = failure->reason;
    return result;
  });
  Export(exports, "abortCommunicator", [](Call call) { CommunicatorOf(call).Abort(); });
}

}  // namespace sinter
