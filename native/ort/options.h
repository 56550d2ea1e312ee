#pragma once

#include <napi.h>
#include <onnxruntime_cxx_api.h>

#include <vector>

#include "../common/borrowed.h"

// Passes on options that TypeScript has checked and completed. Their types are in native/src/ort.ts.
namespace sinter::ort {

// The result points into what this adds to `borrowed`.
Ort::SessionOptions ReadSessionOptions(Napi::Object options, std::vector<Borrowed>& borrowed);

Ort::RunOptions ReadRunOptions(Napi::Object options);

}  // namespace sinter::ort
