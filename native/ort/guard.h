#pragma once

#include <onnxruntime_cxx_api.h>

#include <exception>

namespace sinter::ort {

// Exceptions must not cross the C boundary into ONNX Runtime.
template <typename Body>
OrtStatus* Guard(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

}  // namespace sinter::ort
