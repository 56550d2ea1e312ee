#pragma once

#include <napi.h>
#include <onnxruntime_cxx_api.h>

// Passes on options that TypeScript has checked and completed. Their types are in native/src/ort.ts.
namespace sinter::ort {

// The result borrows the external data.
Ort::SessionOptions ReadSessionOptions(Napi::Object options);

Ort::RunOptions ReadRunOptions(Napi::Object options);

}  // namespace sinter::ort
