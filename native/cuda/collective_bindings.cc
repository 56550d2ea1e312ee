#include "bindings.h"

namespace sinter {

void ExportCollectives(Napi::Object) {}

}  // namespace sinter
