// NVTX ranges, which Nsight shows on its timeline. Without a profiler they do nothing.

#pragma once

#include <string>

namespace sinter {

void PushRange(const std::string& name);
void PopRange();

// A range that lasts for a scope. An empty name gives none.
class Range {
 public:
  explicit Range(const std::string& name) : open_(!name.empty()) {
    if (open_) PushRange(name);
  }
  ~Range() {
    if (open_) PopRange();
  }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

 private:
  bool open_;
};

}  // namespace sinter
