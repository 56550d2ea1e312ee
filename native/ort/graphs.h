#pragma once

#include <napi.h>
#include <onnxruntime_cxx_api.h>

#include "bridge.h"

// Describes ONNX Runtime's graphs to JavaScript, as plain objects.
namespace sinter::ort {

// Sets `type` and `shape` on `target` if `info` is a tensor's. A size is a number, a symbol, or '' when unknown.
void DescribeType(Napi::Object target, Ort::ConstTypeInfo info);

// Given `fused`, the node that stands for the graph, inputs and outputs are listed in the order of its Compute.
Napi::Object DescribeGraph(Napi::Env env, Ort::ConstGraph graph, Ort::ConstNode fused, Loans& loans);

}  // namespace sinter::ort
