// NCCL, opened at run time. Its header is not needed: the few things declared here have not changed since NCCL 2.14.

#pragma once

#include <cuda.h>

#include <cstddef>
#include <string>

namespace sinter {

using NcclComm = struct ncclComm*;

enum class NcclResult : int { kSuccess = 0, kInProgress = 7 };

constexpr int kNcclUint8 = 1;
constexpr int kNcclSum = 0;

struct NcclId {
  char bytes[128];
};

// The start of ncclConfig_t. NCCL copies `size` bytes of it over its defaults.
struct NcclConfig {
  size_t size = sizeof(NcclConfig);
  unsigned magic = 0xcafebeef;
  unsigned version = 21400;
  // Only a communicator whose calls never block may be aborted at any moment.
  int blocking = 0;
  // NCCL's "undefined". Without it, padding would stand for the next field.
  int cgaClusterSize = -2147483647 - 1;
};

struct NcclApi {
  NcclResult (*ncclGetVersion)(int*);
  NcclResult (*ncclGetUniqueId)(NcclId*);
  NcclResult (*ncclCommInitRankConfig)(NcclComm*, int size, NcclId, int rank, NcclConfig*);
  NcclResult (*ncclCommGetAsyncError)(NcclComm, NcclResult*);
  NcclResult (*ncclCommAbort)(NcclComm);
  NcclResult (*ncclAllReduce)(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op, NcclComm, CUstream);
  NcclResult (*ncclBroadcast)(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root, NcclComm, CUstream);
  NcclResult (*ncclAllGather)(CUdeviceptr from, CUdeviceptr to, size_t count, int type, NcclComm, CUstream);
  const char* (*ncclGetErrorString)(NcclResult);
  const char* (*ncclGetLastError)(NcclComm);
};

// Returns the library's version. It is opened once for the process, and never closed.
int OpenNccl(const std::string& path);
// Throws if NCCL has not been opened.
const NcclApi& Nccl();

// NCCL's words for a failure.
std::string Describe(NcclResult result);
void Check(NcclResult result, const char* action);

}  // namespace sinter
