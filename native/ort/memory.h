#pragma once

#include <onnxruntime_cxx_api.h>

#include <memory>

#include "client.h"

// ONNX Runtime also makes an allocator and a transfer that belong to no session. Those have no client, and do nothing.
namespace sinter::ort {

// Hands out tokens. The memory behind them is JavaScript's affair.
struct Allocator : OrtAllocator {
  explicit Allocator(std::shared_ptr<Client> client);
  std::shared_ptr<Client> client;
};

// Has JavaScript make every copy to, from or within the device.
struct Transfer : OrtDataTransferImpl {
  explicit Transfer(std::shared_ptr<Client> client);
  std::shared_ptr<Client> client;
};

// MemcpyFromHost and MemcpyToHost, which ONNX Runtime puts between this provider's nodes and the CPU's. Its own
// MemcpyFromHost would leave the result in host memory. `client` must outlive the kernels.
Ort::KernelRegistry CopyKernels(Client* client);

}  // namespace sinter::ort
