#pragma once

#include "../common/platform.h"

namespace sinter {

// Keeps a library from changing the process's signal handlers or the limit of its stack.
//
// NVRTC's front end is a command-line compiler at heart. In its first compilation it takes over SIGINT and SIGTERM, and
// then puts the handlers back with `signal`, which loses their flags and any change that was made meanwhile. In every
// compilation it lifts the stack's limit and restores it, which on several threads can leave it lifted.
// On Windows it does nothing, since Node handles no signals through the C library there.
void ShieldProcessFrom(platform::Library library);

}  // namespace sinter
