#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "context.h"

namespace sinter {

// The arguments of one launch. Each is a 64-bit word: addresses first, then any sizes.
struct Arguments {
  const uint64_t* words;
  size_t count;
  unsigned blocks = 0;
  unsigned threads = 0;
  // Whether a kernel may start before the work ahead of it has ended.
  bool programmatic = false;

  uint64_t At(size_t index) const {
    if (index >= count) throw std::invalid_argument("a launch has too few arguments");
    return words[index];
  }
  void* Pointer(size_t index) const { return reinterpret_cast<void*>(At(index)); }
};

// Something that can be queued on a context's streams, by several threads at once: a generated kernel, or a library's
// plan.
class Task {
 public:
  explicit Task(std::shared_ptr<Context> context) : context_(std::move(context)) {}
  virtual ~Task() = default;
  virtual void Launch(const Arguments& arguments, Stream& stream) const = 0;
  // How many addresses a library's plan takes, with its workspace.
  virtual size_t addresses() const { return 0; }
  // The bytes that its last address, the workspace, must have.
  virtual size_t workspace() const { return 0; }

 protected:
  std::shared_ptr<Context> context_;
};

// The ways in which a library can compute one operation, best guess first.
class Choices {
 public:
  struct Entry {
    std::string name;
    // What the library says of its arithmetic and its cost.
    std::vector<std::string> notes;
  };

  virtual ~Choices() = default;
  virtual std::vector<Entry> List() const = 0;
  // The library's words, if it listed nothing.
  virtual std::string Refusal() const { return {}; }
  // Returns null if the entry turns out not to support the operation.
  virtual std::shared_ptr<Task> Build(size_t index) = 0;
};

}  // namespace sinter
