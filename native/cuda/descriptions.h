// Reads the descriptions that native/src/cuda-plans.ts declares.

#pragma once

#include <napi.h>

#include "cudnn_graph.h"
#include "cudnn_layers.h"
#include "matmul.h"

namespace sinter {

Matmul ReadMatmul(Napi::Value value);
CudnnGraph ReadCudnnGraph(Napi::Value value);
Layer ReadLayer(Napi::Value value);

}  // namespace sinter
