// NVIDIA's libraries, opened at run time. Each is opened once for the process and never closed.

#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <string>

// CUDA 13's header renames these to symbols that older drivers lack.
#undef cuEventElapsedTime
#undef cuStreamUpdateCaptureDependencies
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);
extern "C" CUresult cuStreamUpdateCaptureDependencies(CUstream, CUgraphNode*, size_t, unsigned);
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                              const CUgraphNode**, size_t*);

namespace sinter {

// clang-format off
#define SINTER_DRIVER(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem) \
  X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxSetCurrent) \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamBeginCapture) X(cuStreamEndCapture) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize) X(cuEventElapsedTime) \
  X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolSetAttribute) X(cuMemPoolGetAttribute) X(cuMemPoolTrimTo) \
  X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) \
  X(cuStreamQuery) X(cuMemGetInfo) X(cuMemcpyPeerAsync) \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemsetD32Async) X(cuStreamWaitEvent) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel) X(cuLaunchKernelEx) \
  X(cuFuncSetAttribute) X(cuStreamUpdateCaptureDependencies) X(cuStreamGetCaptureInfo_v2) \
  X(cuGraphDestroy) X(cuGraphInstantiateWithFlags) X(cuGraphExecDestroy) X(cuGraphLaunch)

#define SINTER_NVRTC(X) \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) \
  X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) \
  X(nvrtcGetPTXSize) X(nvrtcGetPTX) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs)

#define SINTER_CUBLAS_LT(X) \
  X(cublasLtGetVersion) X(cublasLtGetStatusName) X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtMatmul) \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatrixLayoutSetAttribute) \
  X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmulAlgoCheck) X(cublasLtMatmulAlgoConfigGetAttribute)

#define SINTER_CUDNN(X) \
  X(cudnnGetVersion) X(cudnnGetCudartVersion) \
  X(cudnnGetErrorString) X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) \
  X(cudnnCreateTensorDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnSetTensorNdDescriptor) \
  X(cudnnCreatePoolingDescriptor) X(cudnnDestroyPoolingDescriptor) X(cudnnSetPoolingNdDescriptor) \
  X(cudnnCreateLRNDescriptor) X(cudnnDestroyLRNDescriptor) X(cudnnSetLRNDescriptor) \
  X(cudnnPoolingForward) X(cudnnLRNCrossChannelForward) X(cudnnBatchNormalizationForwardInference) \
  X(cudnnCreateRNNDescriptor) X(cudnnDestroyRNNDescriptor) X(cudnnSetRNNDescriptor_v8) \
  X(cudnnCreateRNNDataDescriptor) X(cudnnDestroyRNNDataDescriptor) X(cudnnSetRNNDataDescriptor) \
  X(cudnnGetRNNWeightSpaceSize) X(cudnnGetRNNTempSpaceSizes) X(cudnnGetRNNWeightParams) X(cudnnRNNForward)

#define SINTER_FIELD(name) decltype(&::name) name;
struct DriverApi { SINTER_DRIVER(SINTER_FIELD) };
// The last is null before release 12.8.
struct NvrtcApi { SINTER_NVRTC(SINTER_FIELD) SINTER_FIELD(nvrtcSetFlowCallback) };
struct CublasLtApi { SINTER_CUBLAS_LT(SINTER_FIELD) };
struct CudnnApi { SINTER_CUDNN(SINTER_FIELD) };
#undef SINTER_FIELD
// clang-format on

// Opens "driver", "cudart", "nvrtc", "cublasLt" or "cudnn", or a "support" library that one of them will look up by
// name. Returns the library's version, or 0. A kind that is already open stays as it is.
double OpenLibrary(const std::string& kind, const std::string& path);
// Starts the open driver, which takes far longer than opening it.
void StartDriver();
// Names the runtime for cudnn-frontend, which otherwise takes the oldest that it can open. That sets a variable of the
// environment, so no job should be running.
void PreferCudart(const std::string& path);

// Each throws if its library has not been opened.
const DriverApi& Driver();
const NvrtcApi& Nvrtc();
const CublasLtApi& CublasLt();
const CudnnApi& Cudnn();

// Each throws unless the status is success.
void Check(CUresult status, const char* action);
void Check(nvrtcResult status, const char* action);
void Check(cublasStatus_t status, const char* action);
void Check(cudnnStatus_t status, const char* action);

}  // namespace sinter
