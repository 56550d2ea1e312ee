#include "graphs.h"

#include <filesystem>
#include <string>
#include <unordered_set>

#include "arrays.h"
#include "tensors.h"

namespace sinter::ort {
namespace {

template <typename T>
Napi::Value OneValue(Napi::Env env, Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return Napi::Value::From(env, value);
}

template <typename T>
Napi::Value ManyValues(Napi::Env env, Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return ToArray(env, values);
}

// Integers round beyond 2^53, where attributes hold only "to the end" markers.
Napi::Value DescribeAttribute(Napi::Env env, Ort::ConstOpAttr attribute) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT:
      return OneValue<int64_t>(env, attribute);
    case ORT_OP_ATTR_FLOAT:
      return OneValue<float>(env, attribute);
    case ORT_OP_ATTR_STRING:
      return OneValue<std::string>(env, attribute);
    case ORT_OP_ATTR_INTS:
      return ManyValues<int64_t>(env, attribute);
    case ORT_OP_ATTR_FLOATS:
      return ManyValues<float>(env, attribute);
    case ORT_OP_ATTR_STRINGS:
      return ManyValues<std::string>(env, attribute);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      return DescribeTensor(env, tensor, nullptr);
    }
    default:
      return env.Null();  // Subgraphs are offered in GetCapability calls of their own.
  }
}

// Names in a model are the user's text, so they cross in lists and never as property keys.
class GraphWriter {
 public:
  GraphWriter(Napi::Env env, Ort::ConstGraph graph, Loans& loans)
      : env_(env), graph_(graph), loans_(loans), values_(Napi::Array::New(env)) {}

  Napi::Array Names(const std::vector<Ort::ConstValueInfo>& values) {
    return ToArray(env_, values, [&](Ort::ConstValueInfo value) { return Mention(value); });
  }

  Napi::Object Node(Ort::ConstNode node) {
    auto entry = Napi::Object::New(env_);
    entry["name"] = node.GetName();
    entry["op"] = node.GetOperatorType();
    entry["domain"] = node.GetDomain();
    entry["since"] = node.GetSinceVersion();
    entry["provider"] = node.GetEpName();
    entry["inputs"] = Names(node.GetInputs());
    entry["implicitInputs"] = Names(node.GetImplicitInputs());
    entry["outputs"] = Names(node.GetOutputs());
    entry["attributes"] = ToArray(env_, node.GetAttributes(), [&](Ort::ConstOpAttr attribute) {
      return ToArray<Napi::Value>(env_,
                                  {Napi::String::New(env_, attribute.GetName()), DescribeAttribute(env_, attribute)});
    });
    if (node.GetOperatorType() == "If") entry["branches"] = Subgraphs(node);
    return entry;
  }

  // Every value that has been mentioned.
  Napi::Array Values() const { return values_; }

 private:
  Napi::Array Subgraphs(Ort::ConstNode node) {
    return ToArray(env_, node.GetSubgraphs(), [&](const Ort::AttrNameSubgraph& each) {
      auto graph = DescribeGraph(env_, each.sub_graph, Ort::ConstNode(nullptr), loans_);
      return ToArray<Napi::Value>(env_, {Napi::String::New(env_, each.attr_name), graph});
    });
  }

  std::string Mention(Ort::ConstValueInfo value) {
    if (!value) return "";  // An optional input or output that was left out.
    std::string name = value.GetName();
    if (mentioned_.insert(name).second) values_.Set(values_.Length(), Value(value));
    return name;
  }

  Napi::Object Value(Ort::ConstValueInfo value) {
    auto entry = Napi::Object::New(env_);
    entry["name"] = value.GetName();
    const OrtTypeInfo* type = nullptr;
    if (Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() && type) {
      DescribeType(entry, Ort::ConstTypeInfo(type));
    }
    if (value.IsConstantInitializer()) AddConstant(entry, value);
    return entry;
  }

  // ONNX Runtime cannot load an outer graph's constant from an external file for a subgraph, but says where it is.
  void AddConstant(Napi::Object entry, Ort::ConstValueInfo value) {
    Ort::ConstValue constant{nullptr};
    Ort::Status status = value.GetInitializer(constant);
    if (status.IsOK()) {
      if (constant) entry["constant"] = DescribeTensor(env_, constant, &loans_);
      return;
    }
    Ort::ExternalInitializerInfo place{nullptr};
    if (value.IsFromOuterScope()) Ort::ThrowOnError(value.GetExternalInitializerInfo(place));
    if (!place) Ort::ThrowOnError(status);
    auto external = Napi::Object::New(env_);
    external["model"] = std::filesystem::path(graph_.GetModelPath()).u8string();
    external["file"] = std::filesystem::path(place.GetFilePath()).u8string();
    external["offset"] = place.GetFileOffset();
    external["bytes"] = static_cast<double>(place.GetByteSize());
    entry["external"] = external;
  }

  Napi::Env env_;
  Ort::ConstGraph graph_;
  Loans& loans_;
  Napi::Array values_;
  std::unordered_set<std::string> mentioned_;
};

}  // namespace

void DescribeType(Napi::Object target, Ort::ConstTypeInfo info) {
  if (info.GetONNXType() != ONNX_TYPE_TENSOR) return;
  auto tensor = info.GetTensorTypeAndShapeInfo();
  target["type"] = static_cast<int>(tensor.GetElementType());
  if (!tensor.HasShape()) return;
  auto sizes = tensor.GetShape();
  auto symbols = tensor.GetSymbolicDimensions();
  auto shape = ToArray(target.Env(), sizes);
  for (uint32_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] < 0) shape.Set(axis, symbols[axis]);
  }
  target["shape"] = shape;
}

Napi::Object DescribeGraph(Napi::Env env, Ort::ConstGraph graph, Ort::ConstNode fused, Loans& loans) {
  GraphWriter writer(env, graph, loans);
  auto result = Napi::Object::New(env);
  result["nodes"] = ToArray(env, graph.GetNodes(), [&](Ort::ConstNode node) { return writer.Node(node); });
  result["inputs"] = writer.Names(fused ? fused.GetInputs() : graph.GetInputs());
  result["outputs"] = writer.Names(fused ? fused.GetOutputs() : graph.GetOutputs());
  result["values"] = writer.Values();
  if (fused) result["fusedAs"] = fused.GetName();
  return result;
}

}  // namespace sinter::ort
