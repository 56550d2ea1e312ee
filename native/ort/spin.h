#pragma once

#include <chrono>
#include <thread>

namespace sinter::ort {

// Polls for a short while before the caller goes to sleep: waking a thread can take longer than a small model runs.
template <typename Ready>
void SpinBriefly(Ready ready) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

}  // namespace sinter::ort
