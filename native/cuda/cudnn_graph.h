#pragma once

#include <optional>

#include "task.h"

namespace sinter {

// A graph for cuDNN's graph API. Its addresses are the inputs, the last operation's outputs, and the workspace.
struct CudnnGraph {
  struct Tensor {
    std::vector<int64_t> sizes, strides;
    std::string dtype;
  };

  struct Operation {
    // "conv", "convData", "convFilter", "attention", "attentionGradient", "add" or "relu".
    std::string kind;
    // Positions among the graph's inputs followed by the outputs of earlier operations.
    std::vector<int64_t> inputs;
    std::vector<Tensor> outputs;
    std::vector<int64_t> strides, dilations, before, after;
    std::optional<float> ceiling;
    float scale = 1;
    // "none", "topLeft" or "bottomRight".
    std::string causal;
  };

  std::vector<Tensor> inputs;
  std::vector<Operation> operations;
  std::string computeType;
  // "quick", "fallback" or both, whose lists of engines are joined.
  std::vector<std::string> heuristics;
};

// The list is empty if cuDNN has no engine for the graph.
std::shared_ptr<Choices> PlanCudnnGraph(std::shared_ptr<Context> context, const CudnnGraph& graph);

}  // namespace sinter
