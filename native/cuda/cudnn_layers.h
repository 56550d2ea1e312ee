// Layers that go through cuDNN's C API. Every tensor is dense and channels-last, and the last address is the workspace.

#pragma once

#include <variant>

#include "cudnn_graph.h"

namespace sinter {

// The mean of each window, padding included. Its addresses are the input and the output.
struct Pooling {
  CudnnGraph::Tensor input, output;
  std::vector<int64_t> window, strides, pads;
};

// Its addresses are the input and the output. `alpha` is divided by the window.
struct Lrn {
  CudnnGraph::Tensor tensor;
  int64_t window;
  double alpha, beta, bias;
};

// (x − mean) · scale + offset. Its addresses are those four, in that order, and the output.
struct BatchNorm {
  CudnnGraph::Tensor tensor;
};

// One direction of one float32 layer. Its addresses are the input [time, batch, features], the weights, the hidden
// state, the carry, and the output [time + 1, batch, units], whose last row is the final carry. The weights are
// [4 · units, features], [4 · units, units] and [4 · units], with the gates as input, forget, candidate and output.
struct Lstm {
  int64_t time, batch, features, units;
  bool tf32;
};

using Layer = std::variant<Pooling, Lrn, BatchNorm, Lstm>;

std::shared_ptr<Task> PlanLayer(std::shared_ptr<Context> context, const Layer& layer);

}  // namespace sinter
