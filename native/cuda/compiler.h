#pragma once

#include <string>
#include <vector>

#include "jobs.h"

namespace sinter {

// Machine code, or PTX for a virtual architecture, or else the reason why there is none.
struct Compiled {
  std::string binary;
  std::string error;
};

// Compiles a CUDA source with NVRTC, which needs no GPU. From release 12.8 it stops early if the job is cancelled.
Compiled Compile(const std::string& source, const std::vector<std::string>& options, const Job& job);

// The compute capabilities that NVRTC compiles for, as 90 for 9.0.
std::vector<int> CompilerArchitectures();

}  // namespace sinter
