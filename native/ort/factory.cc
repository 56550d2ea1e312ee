#include "factory.h"

#include <cstring>
#include <stdexcept>

#include "../common/platform.h"
#include "guard.h"
#include "memory.h"
#include "provider.h"
#include "tensors.h"

namespace sinter::ort {
namespace {

// A plain pointer, since MinGW frees a thread's variables before it runs their destructors.
thread_local const CreatingFor* creating = nullptr;

std::shared_ptr<Client> Creator() { return creating ? creating->client : nullptr; }

// GPU discovery can come up empty in containers and virtual machines, but there is always a CPU. The hardware device
// is only a label: the allocator's info says where tensors live.
size_t OfferDevice(OrtEpFactory* factory, const OrtHardwareDevice* const* hardware, size_t count,
                   OrtEpDevice** device) {
  for (size_t i = 0; i < count; ++i) {
    if (Ort::GetApi().HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU) continue;
    Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, hardware[i], nullptr, nullptr, device));
    Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(*device, DeviceMemory()));
    return 1;
  }
  return 0;
}

struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{} {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return kVendor; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return kVendorId; };
    GetVersion = [](const OrtEpFactory*) noexcept { return "1.0.0"; };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t count,
                             OrtEpDevice** devices, size_t, size_t* found) noexcept {
      return Guard([&] { *found = OfferDevice(self, hardware, count, devices); });
    };
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions*, const OrtLogger*, OrtEp** provider) noexcept {
      return Guard([&] {
        if (!creating) throw std::runtime_error("Sinter serves only sessions made with executionProviders: ['sinter']");
        *provider = new Provider(Creator());
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*, OrtAllocator** out) noexcept {
      return Guard([&] { *out = new Allocator(Creator()); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      delete static_cast<Allocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** out) noexcept {
      return Guard([&] { *out = new Transfer(Creator()); });
    };
  }
};

// Importing onnxruntime-node has loaded its library. Asking for it by name finds that very copy, wherever it lies.
const OrtApi* FindApi() {
  platform::Library library = platform::FindLoaded(platform::kOnnxRuntime);
  void* entry = library ? platform::SymbolIn(library, "OrtGetApiBase") : nullptr;
  if (!entry) throw std::runtime_error("ONNX Runtime's library is not loaded. Sinter needs onnxruntime-node.");
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (!api)
    throw std::runtime_error(std::string("ONNX Runtime ") + base->GetVersionString() + " is too old for Sinter");
  return api;
}

}  // namespace

Host& OpenHost(const std::string& addon_path, OrtLoggingLevel log_level) {
  static Host* host = [&] {
    Ort::InitApi(FindApi());
    Ort::Env env(log_level, "onnxruntime-node");  // A counted reference to the process's one OrtEnv.
    env.RegisterExecutionProviderLibrary("sinter", platform::AsciiPathOf(addon_path));
    for (auto device : env.GetEpDevices()) {
      if (std::strcmp(device.EpName(), kProviderName) == 0) return new Host{std::move(env), device};
    }
    throw std::runtime_error("ONNX Runtime registered Sinter's provider but lists no device for it");
  }();
  return *host;
}

CreatingFor::CreatingFor(std::shared_ptr<Client> client) : client(std::move(client)) { creating = this; }

CreatingFor::~CreatingFor() { creating = nullptr; }

}  // namespace sinter::ort

// The two symbols that ONNX Runtime looks up in a provider library.

SINTER_EXPORT OrtStatus* CreateEpFactories(const char*, const OrtApiBase*, const OrtLogger*, OrtEpFactory** factories,
                                           size_t, size_t* count) {
  return sinter::ort::Guard([&] {
    factories[0] = new sinter::ort::Factory;
    *count = 1;
  });
}

SINTER_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<sinter::ort::Factory*>(factory);
  return nullptr;
}
