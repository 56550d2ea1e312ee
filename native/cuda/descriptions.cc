#include "descriptions.h"

#include "values.h"

namespace sinter {
namespace {

// NVIDIA's libraries trust the lengths of these lists and the ranges of their numbers, and may crash on others.
constexpr int64_t kMaxSize = INT32_MAX;
constexpr int64_t kMaxElements = int64_t{1} << 40;

int64_t Within(int64_t number, int64_t least, int64_t most = kMaxSize) {
  if (number < least || number > most) throw std::invalid_argument(std::to_string(number) + " is out of range");
  return number;
}

std::vector<int64_t> ReadAxes(Napi::Value value, size_t length, int64_t least, int64_t most = kMaxSize) {
  auto numbers = ListOf(value, [&](Napi::Value item) { return Within(Integer(item), least, most); });
  if (numbers.size() != length) throw std::invalid_argument("expected " + std::to_string(length) + " axes");
  return numbers;
}

CudnnGraph::Tensor ReadTensor(Napi::Value value) {
  size_t rank = Within(Field(value, "sizes").As<Napi::Array>().Length(), 4, 5);
  auto sizes = ReadAxes(Field(value, "sizes"), rank, 1);
  int64_t room = kMaxElements;
  for (int64_t size : sizes) room /= Within(size, 1, room);
  return {sizes, ReadAxes(Field(value, "strides"), rank, 1, kMaxElements), Text(Field(value, "dtype"))};
}

CudnnGraph::Operation ReadOperation(Napi::Value value) {
  CudnnGraph::Operation operation;
  operation.kind = Text(Field(value, "kind"));
  operation.inputs = Integers(Field(value, "inputs"));
  operation.outputs = ListOf(Field(value, "outputs"), ReadTensor);
  Within(operation.outputs.size(), 1, 3);
  if (operation.kind.rfind("conv", 0) == 0) {
    auto sliding = Field(value, "sliding");
    size_t axes = operation.outputs[0].sizes.size() - 2;
    operation.strides = ReadAxes(Field(sliding, "strides"), axes, 1);
    operation.dilations = ReadAxes(Field(sliding, "dilations"), axes, 1);
    operation.before = ReadAxes(Field(sliding, "before"), axes, 0);
    operation.after = ReadAxes(Field(sliding, "after"), axes, 0);
  }
  if (auto ceiling = Field(value, "ceiling"); !ceiling.IsUndefined()) {
    operation.ceiling = ceiling.As<Napi::Number>().FloatValue();
  }
  if (operation.kind.rfind("attention", 0) == 0) {
    operation.scale = Field(value, "scale").As<Napi::Number>().FloatValue();
    operation.causal = Text(Field(value, "causal"));
  }
  return operation;
}

}  // namespace

Matmul ReadMatmul(Napi::Value value) {
  auto integer = [&](const char* name) { return Within(Integer(Field(value, name)), 1); };
  auto stride = [&](const char* name) { return Within(Integer(Field(value, name)), 0, kMaxElements); };
  auto flag = [&](const char* name) { return Flag(Field(value, name)); };
  Matmul matmul{};
  matmul.m = integer("m");
  matmul.n = integer("n");
  matmul.k = integer("k");
  matmul.batch = integer("batch");
  matmul.transposeA = flag("transposeA");
  matmul.transposeB = flag("transposeB");
  matmul.strideA = stride("strideA");
  matmul.strideB = stride("strideB");
  matmul.typeA = Text(Field(value, "typeA"));
  matmul.typeB = Text(Field(value, "typeB"));
  matmul.typeD = Text(Field(value, "dtype"));
  matmul.tf32 = flag("tf32");
  matmul.bias = flag("bias");
  matmul.residual = flag("residual");
  matmul.relu = flag("relu");
  matmul.workspaceLimit = Count(Field(value, "workspaceLimit"));
  matmul.choices = static_cast<int>(integer("choices"));
  return matmul;
}

CudnnGraph ReadCudnnGraph(Napi::Value value) {
  CudnnGraph graph{ListOf(Field(value, "inputs"), ReadTensor), ListOf(Field(value, "operations"), ReadOperation),
                   Text(Field(value, "computeType")), ListOf(Field(value, "heuristics"), Text)};
  auto tensors = graph.inputs;
  std::vector<bool> used(tensors.size());
  for (const auto& operation : graph.operations) {
    for (int64_t input : operation.inputs) used.at(input) = true;
    tensors.insert(tensors.end(), operation.outputs.begin(), operation.outputs.end());
    used.resize(tensors.size(), &operation == &graph.operations.back());
  }
  for (size_t i = 0; i + 1 < tensors.size(); ++i) {
    if (!used[i]) throw std::invalid_argument("a cuDNN graph must use all of its tensors");
    if (tensors[i].sizes.size() != tensors.back().sizes.size())
      throw std::invalid_argument("expected tensors of one rank");
  }
  return graph;
}

Layer ReadLayer(Napi::Value value) {
  auto tensor = [&](const char* name) { return ReadTensor(Field(value, name)); };
  auto list = [&](const char* name, int64_t least = 1) {
    return ReadAxes(Field(value, name), tensor("input").sizes.size() - 2, least);
  };
  auto integer = [&](const char* name) { return Within(Integer(Field(value, name)), 1); };
  auto real = [&](const char* name) { return Field(value, name).As<Napi::Number>().DoubleValue(); };
  auto flag = [&](const char* name) { return Flag(Field(value, name)); };
  std::string kind = Text(Field(value, "kind"));
  if (kind == "pooling")
    return Pooling{tensor("input"), tensor("output"), list("window"), list("strides"), list("pads", 0)};
  if (kind == "lrn") return Lrn{tensor("tensor"), integer("window"), real("alpha"), real("beta"), real("bias")};
  if (kind == "batchNorm") return BatchNorm{tensor("tensor")};
  if (kind != "lstm") throw std::invalid_argument("cuDNN has no layer '" + kind + "'");
  return Lstm{integer("time"), integer("batch"), integer("features"), integer("units"), flag("tf32")};
}

}  // namespace sinter
