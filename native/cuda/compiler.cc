#include "compiler.h"

#include "owned.h"

namespace sinter {

Compiled Compile(const std::string& source, const std::vector<std::string>& options, const Job& job) {
  const auto& nvrtc = Nvrtc();
  nvrtcProgram created = nullptr;
  Check(nvrtc.nvrtcCreateProgram(&created, source.c_str(), "kernel.cu", 0, nullptr, nullptr), "starting NVRTC");
  Owned<nvrtcProgram> program(created, [](nvrtcProgram handle) { Nvrtc().nvrtcDestroyProgram(&handle); });
  if (nvrtc.nvrtcSetFlowCallback) {
    auto cancelled = [](void* job, void*) -> int { return static_cast<const Job*>(job)->cancelled(); };
    nvrtc.nvrtcSetFlowCallback(program.get(), cancelled, const_cast<Job*>(&job));
  }
  auto fetch = [&](auto sizeOf, auto get) {
    size_t size = 0;
    Check(sizeOf(program.get(), &size), "reading NVRTC's result");
    std::string text(size, '\0');
    Check(get(program.get(), text.data()), "reading NVRTC's result");
    return text;
  };
  std::vector<const char*> flags;
  for (const auto& option : options) flags.push_back(option.c_str());
  nvrtcResult status = nvrtc.nvrtcCompileProgram(program.get(), static_cast<int>(flags.size()), flags.data());
  if (status == NVRTC_SUCCESS) {
    size_t bytes = 0;
    Check(nvrtc.nvrtcGetCUBINSize(program.get(), &bytes), "reading NVRTC's result");
    if (bytes == 0) return {fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX), {}};
    return {fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), {}};
  }
  std::string log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
  return {{}, std::string(nvrtc.nvrtcGetErrorString(status)) + ": " + log};
}

std::vector<int> CompilerArchitectures() {
  int count = 0;
  Check(Nvrtc().nvrtcGetNumSupportedArchs(&count), "listing NVRTC's architectures");
  std::vector<int> architectures(count);
  Check(Nvrtc().nvrtcGetSupportedArchs(architectures.data()), "listing NVRTC's architectures");
  return architectures;
}

}  // namespace sinter
