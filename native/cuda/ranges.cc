#include "ranges.h"

#include <nvtx3/nvToolsExt.h>

namespace sinter {

void PushRange(const std::string& name) { nvtxRangePushA(name.c_str()); }
void PopRange() { nvtxRangePop(); }

}  // namespace sinter
