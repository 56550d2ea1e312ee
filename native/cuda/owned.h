#pragma once

#include <functional>
#include <memory>
#include <type_traits>

#include "libraries.h"

namespace sinter {

// A handle of one of NVIDIA's libraries, destroyed with its owner.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

// Calls `create(&handle, arguments...)`, which is how those libraries make nearly everything.
template <typename Handle, typename Status, typename Create, typename... Arguments>
Owned<Handle> Make(const char* action, Status (*destroy)(Handle), Create create, Arguments... arguments) {
  Handle handle = nullptr;
  Check(create(&handle, arguments...), action);
  return Owned<Handle>(handle, destroy);
}

inline Owned<CUevent> MakeEvent(unsigned flags = CU_EVENT_DISABLE_TIMING) {
  return Make("creating an event", Driver().cuEventDestroy, Driver().cuEventCreate, flags);
}

}  // namespace sinter
