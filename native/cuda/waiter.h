#pragma once

#include <napi.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "../common/borrowed.h"
#include "context.h"

namespace sinter {

// Waits for the stream on a thread of its own, and tells JavaScript each time that it passes a mark.
class Waiter {
 public:
  // `listener` is called once for each mark, in order, with an error message if the GPU failed.
  Waiter(std::shared_ptr<Context> context, Napi::Function listener);
  ~Waiter();

  struct Copy {
    CUdeviceptr address;
    Borrowed bytes;
    bool toHost;
    // Whether no queued work touches the GPU's side of it, so that it need not wait.
    bool isIdle;
  };

  // Marks the end of the work queued so far, and of a copy after it, which the waiter's thread does. The process
  // stays alive until the listener has heard of it, and the copy's array must too.
  void Mark(Napi::Env env, Copy copy = {});

 private:
  // Shared with Node, which may close the channel before or after the waiter is destroyed.
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sinter
