#pragma once

#include "task.h"

namespace sinter {

struct MatmulSizes {
  int64_t m, n, k, batch;
  // Elements from one matrix of the batch to the next.
  int64_t strideA, strideB;
};

// D = epilogue(op(A) · op(B) + C + bias) in cuBLASLt's column-major terms. Its addresses are A, B, then the bias and C
// if it has them, then D and the workspace. They may be followed by other sizes, and then the workspace's bytes.
struct Matmul : MatmulSizes {
  bool transposeA, transposeB;
  std::string typeA, typeB, typeD;
  bool tf32, bias, residual, relu;
  uint64_t workspaceLimit;
  int choices;
};

std::shared_ptr<Choices> PlanMatmul(std::shared_ptr<Context> context, const Matmul& matmul);

}  // namespace sinter
