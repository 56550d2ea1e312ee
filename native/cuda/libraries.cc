#include "libraries.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "signals.h"

namespace cudnn_frontend {
// cudnn-frontend looks up cuDNN's functions through this.
void* cudnn_dlhandle = nullptr;
}  // namespace cudnn_frontend

namespace sinter {
namespace {

std::atomic<const DriverApi*> driver;
std::atomic<const NvrtcApi*> nvrtc;
std::atomic<const CublasLtApi*> cublasLt;
std::atomic<const CudnnApi*> cudnn;

void* Open(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  return library;
}

template <typename Function>
void Find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (!function) throw std::runtime_error(std::string("the library is too old: it has no ") + name);
}

template <typename Api, typename Bind>
const Api& OpenOnce(std::atomic<const Api*>& slot, const std::string& path, Bind bind) {
  if (!slot) {
    auto api = std::make_unique<Api>();
    bind(Open(path), *api);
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
    auto& opened = OpenOnce(driver, path, [](void* library, DriverApi& api) { SINTER_DRIVER(SINTER_FIND) });
    Check(opened.cuDriverGetVersion(&major), "asking for the driver's version");
    return major;
  }
  if (kind == "nvrtc") {
    auto& opened = OpenOnce(nvrtc, path, [](void* library, NvrtcApi& api) {
      SINTER_NVRTC(SINTER_FIND)
      api.nvrtcSetFlowCallback =
          reinterpret_cast<decltype(api.nvrtcSetFlowCallback)>(dlsym(library, "nvrtcSetFlowCallback"));
      ShieldProcessFrom(library);
    });
    Check(opened.nvrtcVersion(&major, &minor), "asking for NVRTC's version");
    return 1000 * major + 10 * minor;
  }
  if (kind == "cublasLt") {
    auto bind = [](void* library, CublasLtApi& api) { SINTER_CUBLAS_LT(SINTER_FIND) };
    return static_cast<double>(OpenOnce(cublasLt, path, bind).cublasLtGetVersion());
  }
  if (kind == "cudnn") {
    auto bind = [](void* library, CudnnApi& api) {
      SINTER_CUDNN(SINTER_FIND)
      cudnn_frontend::cudnn_dlhandle = library;
    };
    return static_cast<double>(OpenOnce(cudnn, path, bind).cudnnGetVersion());
  }
  if (kind != "cudart" && kind != "support") throw std::invalid_argument("there is no kind of library '" + kind + "'");
  void* library = Open(path);
  // A part of cuDNN may have a copy of NVRTC inside it.
  if (kind == "support") ShieldProcessFrom(library);
  return 0;
}

void StartDriver() { Check(Driver().cuInit(0), "starting the driver"); }

void PreferCudart(const std::string& path) { setenv("CUDNN_FRONTEND_CUDART_LIB_NAME", path.c_str(), /*overwrite=*/0); }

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
