#include "compiler.h"

#include <stdexcept>

#include "owned.h"
#include "parallel.h"

namespace sinter {
namespace {

std::string CompileOne(const std::string& source, const std::vector<const char*>& options) {
  nvrtcProgram created = nullptr;
  Check(Nvrtc().nvrtcCreateProgram(&created, source.c_str(), "kernel.cu", 0, nullptr, nullptr), "starting NVRTC");
  Owned<nvrtcProgram> program(created, [](nvrtcProgram handle) { Nvrtc().nvrtcDestroyProgram(&handle); });
  auto fetch = [&](auto sizeOf, auto get) {
    size_t size = 0;
    Check(sizeOf(program.get(), &size), "reading NVRTC's result");
    std::string text(size, '\0');
    Check(get(program.get(), text.data()), "reading NVRTC's result");
    return text;
  };
  nvrtcResult status = Nvrtc().nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data());
  if (status == NVRTC_SUCCESS) return fetch(Nvrtc().nvrtcGetCUBINSize, Nvrtc().nvrtcGetCUBIN);
  std::string log = fetch(Nvrtc().nvrtcGetProgramLogSize, Nvrtc().nvrtcGetProgramLog);
  throw std::runtime_error(std::string(Nvrtc().nvrtcGetErrorString(status)) + ": " + log);
}

}  // namespace

std::vector<Compiled> Compile(const std::vector<std::string>& sources, const std::vector<std::string>& options) {
  std::vector<const char*> flags;
  for (const auto& option : options) flags.push_back(option.c_str());
  std::vector<Compiled> results(sources.size());
  auto work = [&](size_t i) {
    try {
      results[i].binary = CompileOne(sources[i], flags);
    } catch (const std::exception& error) {
      results[i].error = error.what();
    }
  };
  RunInParallel(sources.size(), sources.size(), work, [](size_t) {});
  return results;
}

}  // namespace sinter
