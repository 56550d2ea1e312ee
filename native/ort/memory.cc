#include "memory.h"

#include "guard.h"
#include "provider.h"
#include "tensors.h"

namespace sinter::ort {
namespace {

void Copy(Client& client, const OrtValue* from, OrtValue* to) {
  if (Ort::ConstValue(from).GetTensorSizeInBytes() == 0) return;
  client.Ask("copy", [&](Napi::Env env, Loans& loans) {
    auto question = Napi::Object::New(env);
    question["from"] = DescribeTensor(env, from, &loans);
    question["to"] = DescribeTensor(env, to, &loans);
    return question;
  });
}

bool IsHost(const OrtMemoryDevice* device) {
  return Ort::GetEpApi().MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU;
}

struct CopyKernel : OrtKernelImpl {
  explicit CopyKernel(Client* owner) : OrtKernelImpl{}, client(owner) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtKernelImpl* self) noexcept { delete static_cast<CopyKernel*>(self); };
    Compute = [](OrtKernelImpl* self, OrtKernelContext* raw) noexcept {
      return Guard([&] {
        Ort::KernelContext context(raw);
        auto input = context.GetInput(0);
        auto output = context.GetOutput(0, input.GetTensorTypeAndShapeInfo().GetShape());
        Copy(*static_cast<CopyKernel*>(self)->client, input, output);
      });
    };
  }

  Client* client;
};

}  // namespace

Allocator::Allocator(std::shared_ptr<Client> owner) : OrtAllocator{}, client(std::move(owner)) {
  version = ORT_API_VERSION;
  Info = [](const OrtAllocator*) { return DeviceMemory(); };
  Alloc = [](OrtAllocator* self, size_t size) {
    auto& client = static_cast<Allocator*>(self)->client;
    return client && size > 0 ? AddressOf(client->NewToken()) : nullptr;
  };
  Free = [](OrtAllocator* self, void* address) {
    if (address) static_cast<Allocator*>(self)->client->Move(TokenAt(address), 0);
  };
}

Transfer::Transfer(std::shared_ptr<Client> owner) : OrtDataTransferImpl{}, client(std::move(owner)) {
  ort_version_supported = ORT_API_VERSION;
  Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<Transfer*>(self); };
  CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
    if (!static_cast<const Transfer*>(self)->client) return false;
    return IsDevice(from) ? IsDevice(to) || IsHost(to) : IsHost(from) && IsDevice(to);
  };
  CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream**,
                   size_t count) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) Copy(*static_cast<Transfer*>(self)->client, from[i], to[i]);
    });
  };
}

Ort::KernelRegistry CopyKernels(Client* client) {
  auto create = [](void* state, const OrtKernelInfo*, OrtKernelImpl** kernel) {
    return Guard([&] { *kernel = new CopyKernel(static_cast<Client*>(state)); });
  };
  Ort::KernelDefBuilder upload, download;
  upload.SetOperatorType("MemcpyFromHost").SetInputMemType(0, OrtMemTypeCPUInput);
  download.SetOperatorType("MemcpyToHost").SetOutputMemType(0, OrtMemTypeCPUOutput);
  Ort::KernelRegistry registry;
  for (auto* builder : {&upload, &download}) {
    auto definition = builder->SetDomain("").SetSinceVersion(1, 1).SetExecutionProvider(kProviderName).Build();
    Ort::ThrowOnError(registry.AddKernel(definition, create, client));
  }
  return registry;
}

}  // namespace sinter::ort
