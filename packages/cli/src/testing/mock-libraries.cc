// Stands in for each of NVIDIA's libraries, as far as a check of the installation goes. It computes nothing.

#include <cstdlib>
#include <cstring>

namespace {

constexpr int kNoDevice = 100;
constexpr int kComputeCapabilityMajor = 75;

int Given(const char* variable) { return std::atoi(std::getenv(variable)); }

}  // namespace

extern "C" {

int cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible && !*visible ? kNoDevice : 0;
}

int cuGetErrorName(int status, const char** name) {
  *name = status == kNoDevice ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_NOT_SUPPORTED";
  return 0;
}

int cuGetErrorString(int, const char** meaning) { return *meaning = "a mock", 0; }
int cuDriverGetVersion(int* version) { return *version = Given("MOCK_DRIVER"), 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int, int) { return std::strcpy(name, "Mock GPU"), 0; }
int cuDeviceGetAttribute(int* value, int which, int) { return *value = which == kComputeCapabilityMajor ? 9 : 0, 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = size_t{8} << 30, 0; }
int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 9, 0; }
const char* nvrtcGetErrorString(int) { return "a mock"; }
size_t cublasLtGetVersion() { return 120901; }
size_t cudnnGetVersion() { return Given("MOCK_CUDNN"); }
size_t cudnnGetCudartVersion() { return Given("MOCK_CUDNN_CUDA"); }
}
