#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bridge.h"

namespace sinter::ort {

// Names a tensor that JavaScript holds. The allocator's tokens are even, JavaScript's are odd, and 0 names nothing.
using Token = int64_t;

// One session's JavaScript side, as its provider, allocator and kernels see it.
class Client {
 public:
  Client(std::shared_ptr<Bridge> bridge, double session) : bridge_(std::move(bridge)), session_(session) {}

  void Ask(const char* hook, Bridge::Question question, Bridge::Reader reader = {}) {
    bridge_->Ask(session_, hook, std::move(question), std::move(reader));
  }

  Token NewToken() { return last_token_ += 2; }

  // Notes that the tensor named `from` is now named `to`; a move to 0 frees it. JavaScript takes the notes before it
  // next looks a token up, so neither costs a call.
  void Move(Token from, Token to) {
    std::lock_guard lock(mutex_);
    moves_.insert(moves_.end(), {from, to});
  }

  std::vector<Token> TakeMoves() {
    std::lock_guard lock(mutex_);
    return std::exchange(moves_, {});
  }

  // ONNX Runtime only logs a failed GetCapability and carries on with the CPU, so the failure is kept here.
  std::optional<std::string> claim_failure;

 private:
  std::shared_ptr<Bridge> bridge_;
  double session_;
  std::atomic<Token> last_token_{0};
  std::mutex mutex_;
  std::vector<Token> moves_;
};

}  // namespace sinter::ort
