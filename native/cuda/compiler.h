#pragma once

#include <string>
#include <vector>

namespace sinter {

// Machine code, or else the reason why there is none.
struct Compiled {
  std::string binary;
  std::string error;
};

// Compiles CUDA sources side by side with NVRTC. It needs no GPU.
std::vector<Compiled> Compile(const std::vector<std::string>& sources, const std::vector<std::string>& options);

}  // namespace sinter
