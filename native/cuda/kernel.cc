#include "kernel.h"

#include <stdexcept>

namespace sinter {
namespace {

class Kernel : public Task {
 public:
  Kernel(std::shared_ptr<Context> context, const std::string& binary, size_t arguments)
      : Task(std::move(context)),
        module_(Make("loading a kernel", Driver().cuModuleUnload, Driver().cuModuleLoadData, binary.c_str())),
        arguments_(arguments) {
    Check(Driver().cuModuleGetFunction(&function_, module_.get(), "run"), "loading a kernel");
  }

  ~Kernel() override { context_->Drain(); }

  void Launch(const Arguments& arguments) const override {
    if (arguments.words.size() != arguments_) throw std::invalid_argument("a kernel got the wrong number of arguments");
    std::vector<void*> pointers;
    for (const uint64_t& word : arguments.words) pointers.push_back(const_cast<uint64_t*>(&word));
    Check(Driver().cuLaunchKernel(function_, arguments.blocks, 1, 1, arguments.threads, 1, 1, 0, context_->stream(),
                                  pointers.data(), nullptr),
          "launching a kernel");
  }

 private:
  Owned<CUmodule> module_;
  CUfunction function_ = nullptr;
  size_t arguments_;
};

}  // namespace

std::shared_ptr<Task> LoadKernel(std::shared_ptr<Context> context, const std::string& binary, size_t arguments) {
  return std::make_shared<Kernel>(std::move(context), binary, arguments);
}

}  // namespace sinter
