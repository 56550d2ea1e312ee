#pragma once

#include "task.h"

namespace sinter {

// Loads machine code whose entry point is called `run` and takes `arguments` 64-bit words. Each of its blocks has
// `sharedBytes` of dynamic shared memory.
std::shared_ptr<Task> LoadKernel(std::shared_ptr<Context> context, const std::string& binary, size_t arguments,
                                 size_t sharedBytes);

}  // namespace sinter
