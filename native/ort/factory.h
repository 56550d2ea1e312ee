#pragma once

#include <onnxruntime_cxx_api.h>

#include <memory>
#include <string>

#include "client.h"

namespace sinter::ort {

// The process's ONNX Runtime, with this addon registered in it as a provider library.
struct Host {
  Ort::Env env;
  Ort::ConstEpDevice device;
};

// Made once for the process and never destroyed, so that it outlives every worker.
Host& OpenHost(const std::string& addon_path, OrtLoggingLevel log_level);

// The factory is process-wide. While one of these lives, what it makes on this thread belongs to `client`.
class CreatingFor {
 public:
  explicit CreatingFor(std::shared_ptr<Client> client);
  CreatingFor(const CreatingFor&) = delete;
  ~CreatingFor();

  const std::shared_ptr<Client> client;
};

}  // namespace sinter::ort
