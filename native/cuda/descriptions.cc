#include "descriptions.h"

#include "values.h"

namespace sinter {
namespace {

CudnnGraph::Tensor ReadTensor(Napi::Value value) {
  return {Integers(Field(value, "sizes")), Integers(Field(value, "strides")), Text(Field(value, "dtype"))};
}

CudnnGraph::Operation ReadOperation(Napi::Value value) {
  CudnnGraph::Operation operation;
  operation.kind = Text(Field(value, "kind"));
  operation.inputs = Integers(Field(value, "inputs"));
  operation.output = ReadTensor(Field(value, "output"));
  if (auto sliding = Field(value, "sliding"); !sliding.IsUndefined()) {
    operation.strides = Integers(Field(sliding, "strides"));
    operation.dilations = Integers(Field(sliding, "dilations"));
    operation.before = Integers(Field(sliding, "before"));
    operation.after = Integers(Field(sliding, "after"));
  }
  if (auto ceiling = Field(value, "ceiling"); !ceiling.IsUndefined()) {
    operation.ceiling = ceiling.As<Napi::Number>().FloatValue();
  }
  if (operation.kind == "attention") {
    operation.scale = Field(value, "scale").As<Napi::Number>().FloatValue();
    operation.causal = Text(Field(value, "causal"));
  }
  return operation;
}

}  // namespace

Matmul ReadMatmul(Napi::Value value) {
  auto integer = [&](const char* name) { return Integer(Field(value, name)); };
  auto flag = [&](const char* name) { return Flag(Field(value, name)); };
  Matmul matmul{};
  matmul.m = integer("m");
  matmul.n = integer("n");
  matmul.k = integer("k");
  matmul.batch = integer("batch");
  matmul.transposeA = flag("transposeA");
  matmul.transposeB = flag("transposeB");
  matmul.strideA = integer("strideA");
  matmul.strideB = integer("strideB");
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
  return {ListOf(Field(value, "inputs"), ReadTensor), ListOf(Field(value, "operations"), ReadOperation),
          Text(Field(value, "computeType")), ListOf(Field(value, "heuristics"), Text)};
}

std::shared_ptr<Task> ReadAndPlanLayer(std::shared_ptr<Context> context, Napi::Value value) {
  auto tensor = [&](const char* name) { return ReadTensor(Field(value, name)); };
  auto list = [&](const char* name) { return Integers(Field(value, name)); };
  auto integer = [&](const char* name) { return Integer(Field(value, name)); };
  auto real = [&](const char* name) { return Field(value, name).As<Napi::Number>().DoubleValue(); };
  auto flag = [&](const char* name) { return Flag(Field(value, name)); };
  std::string kind = Text(Field(value, "kind"));
  if (kind == "pooling") {
    return PlanLayer(context,
                     Pooling{tensor("input"), tensor("output"), list("window"), list("strides"), list("pads")});
  }
  if (kind == "lrn")
    return PlanLayer(context, Lrn{tensor("tensor"), integer("window"), real("alpha"), real("beta"), real("bias")});
  if (kind == "batchNorm") return PlanLayer(context, BatchNorm{tensor("tensor")});
  if (kind != "lstm") throw std::invalid_argument("cuDNN has no layer '" + kind + "'");
  return PlanLayer(context,
                   Lstm{integer("time"), integer("batch"), integer("features"), integer("units"), flag("tf32")});
}

}  // namespace sinter
