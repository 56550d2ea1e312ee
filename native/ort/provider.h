#pragma once

#include <onnxruntime_cxx_api.h>

#include <memory>

#include "client.h"

namespace sinter::ort {

inline constexpr const char* kProviderName = "SinterExecutionProvider";
inline constexpr const char* kVendor = "Sinter";
inline constexpr uint32_t kVendorId = 0x10DE;  // NVIDIA's PCI identifier.

// The execution provider of one session. JavaScript chooses its nodes and computes them.
struct Provider : OrtEp {
  explicit Provider(std::shared_ptr<Client> client);

  std::shared_ptr<Client> client;
  Ort::KernelRegistry kernels;
  std::vector<std::shared_ptr<OrtNodeComputeInfo>> partitions;
};

}  // namespace sinter::ort
