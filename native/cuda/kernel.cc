#include "kernel.h"

#include <cstring>
#include <stdexcept>

namespace sinter {
namespace {

// The start of a 64-bit ELF file.
struct ElfHeader {
  char magic[4], identity[28];
  uint64_t segmentsAt, sectionsAt;
  uint16_t flags[2], bytes, segmentBytes, segments, sectionBytes, sections, names;
};
static_assert(sizeof(ElfHeader) == 64);

// The driver is not told a binary's length, and would read past the end of one that is cut short.
void CheckWhole(const std::string& binary) {
  bool isPtx = binary.rfind("//", 0) == 0 && binary.back() == '\0';
  if (isPtx) return;
  ElfHeader header{};
  if (binary.size() >= sizeof header) std::memcpy(&header, binary.data(), sizeof header);
  auto holds = [&](uint64_t offset, uint64_t bytes) {
    return offset <= binary.size() && bytes <= binary.size() - offset;
  };
  if (std::memcmp(header.magic, "\177ELF", 4) != 0 ||
      !holds(header.sectionsAt, uint64_t{header.sections} * header.sectionBytes) ||
      !holds(header.segmentsAt, uint64_t{header.segments} * header.segmentBytes)) {
    throw std::invalid_argument("that is not a whole compiled kernel");
  }
}

class Kernel : public Task {
 public:
  Kernel(std::shared_ptr<Context> context, const std::string& binary, size_t arguments, unsigned sharedBytes)
      : Task(std::move(context)),
        module_(Make("loading a kernel", Driver().cuModuleUnload, Driver().cuModuleLoadData, binary.c_str())),
        arguments_(arguments),
        sharedBytes_(sharedBytes) {
    Check(Driver().cuModuleGetFunction(&function_, module_.get(), "run"), "loading a kernel");
    if (sharedBytes == 0) return;
    Check(Driver().cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, sharedBytes),
          "giving a kernel its shared memory");
  }

  void Launch(const Arguments& arguments, Stream& stream) const override {
    if (arguments.count != arguments_) throw std::invalid_argument("a kernel got the wrong number of arguments");
    if (arguments.blocks == 0) return;
    // As one buffer, the words serve both a list of parameters and a single struct.
    size_t bytes = arguments_ * sizeof(uint64_t);
    void* buffer[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<uint64_t*>(arguments.words),
                      CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
    CUlaunchAttribute programmatic{};
    programmatic.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    programmatic.value.programmaticStreamSerializationAllowed = 1;
    CUlaunchConfig config{
        arguments.blocks,      1, 1, arguments.threads, 1, 1, sharedBytes_, stream.handle(), &programmatic,
        arguments.programmatic};
    Check(Driver().cuLaunchKernelEx(&config, function_, nullptr, buffer), "launching a kernel");
  }

 private:
  Owned<CUmodule> module_;
  CUfunction function_ = nullptr;
  size_t arguments_;
  unsigned sharedBytes_;
};

}  // namespace

std::shared_ptr<Task> LoadKernel(std::shared_ptr<Context> context, const std::string& binary, size_t arguments,
                                 size_t sharedBytes) {
  CheckWhole(binary);
  if (sharedBytes > INT32_MAX) throw std::invalid_argument("that is too much shared memory");
  return std::make_shared<Kernel>(std::move(context), binary, arguments, sharedBytes);
}

}  // namespace sinter
