#include "libraries.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "../common/platform.h"
#include "signals.h"

namespace cudnn_frontend {
// cudnn-frontend looks up cuDNN's functions through this.
sinter::platform::Library cudnn_dlhandle = nullptr;
}  // namespace cudnn_frontend

namespace sinter {
namespace {

using platform::Library;

std::atomic<const DriverApi*> driver;
std::atomic<const NvrtcApi*> nvrtc;
std::atomic<const CublasLtApi*> cublasLt;
std::atomic<const CudnnApi*> cudnn;

template <typename Function>
void Find(Library library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(platform::SymbolIn(library, name));
  if (!function) throw std::runtime_error(std::string("the library is too old: it has no ") + name);
}

template <typename Api, typename Bind>
const Api& OpenOnce(std::atomic<const Api*>& slot, const std::string& path, Bind bind) {
  if (!slot) {
    auto api = std::make_unique<Api>();
    // One that is of no use is closed, so that those which look it up by name find the copy that replaces it.
    std::unique_ptr<std::remove_pointer_t<Library>, void (*)(Library)> library(platform::Load(path), platform::Unload);
    bind(library.get(), *api);
    library.release();
    slot = api.release();
  }
  return *slot;
}

template <typename Api>
const Api& Opened(const std::atomic<const Api*>& slot, const char* name) {
  if (const Api* api = slot) return *api;
  throw std::runtime_error(std::string(name) + " has not been opened");
}

[[noreturn]] void Fail(const char* action, const std::string& status) {
  throw std::runtime_error(std::string(action) + " failed: " + status);
}

}  // namespace

// The second macro sees the name after cuda.h has added its version suffix.
#define SINTER_QUOTE(name) #name
#define SINTER_FIND(name) Find(library, SINTER_QUOTE(name), api.name);

double OpenLibrary(const std::string& kind, const std::string& path) {
  static auto& mutex = *new std::mutex;
  std::lock_guard lock(mutex);
  int major = 0, minor = 0;
  if (kind == "driver") {
    auto& opened = OpenOnce(driver, path, [](Library library, DriverApi& api) { SINTER_DRIVER(SINTER_FIND) });
    Check(opened.cuDriverGetVersion(&major), "asking for the driver's version");
    return major;
  }
  if (kind == "nvrtc") {
    auto& opened = OpenOnce(nvrtc, path, [](Library library, NvrtcApi& api) {
      SINTER_NVRTC(SINTER_FIND)
      api.nvrtcSetFlowCallback =
          reinterpret_cast<decltype(api.nvrtcSetFlowCallback)>(platform::SymbolIn(library, "nvrtcSetFlowCallback"));
      ShieldProcessFrom(library);
    });
    Check(opened.nvrtcVersion(&major, &minor), "asking for NVRTC's version");
    return 1000 * major + 10 * minor;
  }
  if (kind == "cublasLt") {
    auto bind = [](Library library, CublasLtApi& api) { SINTER_CUBLAS_LT(SINTER_FIND) };
    return static_cast<double>(OpenOnce(cublasLt, path, bind).cublasLtGetVersion());
  }
  if (kind == "cudnn") {
    auto bind = [](Library library, CudnnApi& api) {
      SINTER_CUDNN(SINTER_FIND)
      cudnn_frontend::cudnn_dlhandle = library;
    };
    return static_cast<double>(OpenOnce(cudnn, path, bind).cudnnGetVersion());
  }
  if (kind != "cudart" && kind != "support") throw std::invalid_argument("there is no kind of library '" + kind + "'");
  Library library = platform::Load(path);
  // A part of cuDNN may have a copy of NVRTC inside it.
  if (kind == "support") ShieldProcessFrom(library);
  return 0;
}

void StartDriver() { Check(Driver().cuInit(0), "starting the driver"); }

void PreferCudart(const std::string& path) { platform::NameCudart(path); }

const DriverApi& Driver() { return Opened(driver, "the NVIDIA driver"); }
const NvrtcApi& Nvrtc() { return Opened(nvrtc, "NVRTC"); }
const CublasLtApi& CublasLt() { return Opened(cublasLt, "cuBLASLt"); }
const CudnnApi& Cudnn() { return Opened(cudnn, "cuDNN"); }

void Check(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) return;
  const char *name = nullptr, *meaning = nullptr;
  Driver().cuGetErrorName(status, &name);
  Driver().cuGetErrorString(status, &meaning);
  Fail(action, name && meaning ? std::string(name) + " (" + meaning + ")" : "CUDA error " + std::to_string(status));
}

void Check(nvrtcResult status, const char* action) {
  if (status != NVRTC_SUCCESS) Fail(action, Nvrtc().nvrtcGetErrorString(status));
}

void Check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS) Fail(action, CublasLt().cublasLtGetStatusName(status));
}

void Check(cudnnStatus_t status, const char* action) {
  if (status != CUDNN_STATUS_SUCCESS) Fail(action, Cudnn().cudnnGetErrorString(status));
}

}  // namespace sinter
