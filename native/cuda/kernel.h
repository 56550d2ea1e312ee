#pragma once

#include "task.h"

namespace sinter {

// Loads machine code whose entry point is called `run` and takes `arguments` 64-bit words.
std::shared_ptr<Task> LoadKernel(std::shared_ptr<Context> context, const std::string& binary, size_t arguments);

}  // namespace sinter
