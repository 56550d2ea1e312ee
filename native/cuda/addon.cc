#include "../common/platform.h"
#include "bindings.h"

static Napi::Object Init(Napi::Env, Napi::Object exports) {
  sinter::platform::StayLoaded();
  sinter::ExportJobs(exports);
  sinter::ExportDevices(exports);
  sinter::ExportPages(exports);
  sinter::ExportPlans(exports);
  sinter::ExportSequences(exports);
  sinter::ExportCollectives(exports);
  return exports;
}

NODE_API_MODULE(sinter_cuda, Init)
