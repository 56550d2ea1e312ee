#include "collective_library.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "../common/platform.h"

namespace sinter {
namespace {

std::atomic<const NcclApi*> nccl;

std::unique_ptr<NcclApi> Bind(const std::string& path) {
  platform::Library library = platform::Load(path);
  auto api = std::make_unique<NcclApi>();
#define SINTER_FIND(name)                                                                \
  api->name = reinterpret_cast<decltype(api->name)>(platform::SymbolIn(library, #name)); \
  if (!api->name) throw std::runtime_error(path + " is too old: it has no " #name)
  SINTER_FIND(ncclGetVersion);
  SINTER_FIND(ncclGetUniqueId);
  SINTER_FIND(ncclCommInitRankConfig);
  SINTER_FIND(ncclCommGetAsyncError);
  SINTER_FIND(ncclCommAbort);
  SINTER_FIND(ncclAllReduce);
  SINTER_FIND(ncclBroadcast);
  SINTER_FIND(ncclAllGather);
  SINTER_FIND(ncclGetErrorString);
  SINTER_FIND(ncclGetLastError);
#undef SINTER_FIND
  return api;
}

}  // namespace

int OpenNccl(const std::string& path) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (!nccl) nccl = Bind(path).release();
  int version = 0;
  Check(Nccl().ncclGetVersion(&version), "asking for NCCL's version");
  return version;
}

const NcclApi& Nccl() {
  if (const NcclApi* api = nccl) return *api;
  throw std::runtime_error("NCCL has not been opened");
}

std::string Describe(NcclResult result) {
  std::string text = Nccl().ncclGetErrorString(result);
  const char* detail = Nccl().ncclGetLastError(nullptr);
  return detail && *detail ? text + ": " + detail : text;
}

void Check(NcclResult result, const char* action) {
  if (result != NcclResult::kSuccess) throw std::runtime_error(std::string(action) + " failed: " + Describe(result));
}

}  // namespace sinter
