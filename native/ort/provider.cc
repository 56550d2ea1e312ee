#include "provider.h"

#include "arrays.h"
#include "graphs.h"
#include "guard.h"
#include "memory.h"
#include "tensors.h"

namespace sinter::ort {
namespace {

// One fused group of nodes.
class Partition : public OrtNodeComputeInfo {
 public:
  Partition(Client& client, int64_t id) : OrtNodeComputeInfo{}, client_(client), id_(id) {
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) {
      return Guard([&] { *state = nullptr; });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return Guard([&] { static_cast<Partition*>(self)->Run(Ort::KernelContext(context)); });
    };
  }

 private:
  // A result, under a token of JavaScript's. It is freed unless an output takes it over.
  struct Result {
    Token token;
    std::vector<int64_t> shape;
    Token output = 0;
  };

  // An output gets its address only once its shape is known, which is after the answer. A move saves a second call.
  void Run(Ort::KernelContext context) {
    std::vector<Result> results = Ask(context);
    std::exception_ptr failure;
    try {
      for (size_t i = 0; i < results.size(); ++i) {
        results[i].output = TokenAt(context.GetOutput(i, results[i].shape).GetTensorRawData());
      }
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    for (const Result& result : results) client_.Move(result.token, result.output);
    if (failure) std::rethrow_exception(failure);
  }

  std::vector<Result> Ask(Ort::KernelContext context) {
    std::vector<Ort::ConstValue> inputs;
    for (size_t i = 0; i < context.GetInputCount(); ++i) inputs.push_back(context.GetInput(i));
    auto question = [&](Napi::Env env, Loans& loans) {
      auto result = Napi::Object::New(env);
      result["partition"] = id_;
      result["inputs"] =
          ToArray(env, inputs, [&](Ort::ConstValue input) { return DescribeTensor(env, input, &loans); });
      return result;
    };
    std::vector<Result> results;
    client_.Ask("compute", question, [&](Napi::Value answer) {
      results = FromArray(answer, [](Napi::Value value) {
        auto result = value.As<Napi::Object>();
        return Result{ReadInteger(result["token"]), ReadIntegers(result["shape"])};
      });
    });
    return results;
  }

  Client& client_;
  int64_t id_;
};

void Claim(Client& client, Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) try {
  std::vector<std::vector<int64_t>> groups;
  std::vector<int64_t> singles;
  client.Ask(
      "claim", [&](Napi::Env env, Loans& loans) { return DescribeGraph(env, graph, Ort::ConstNode(nullptr), loans); },
      [&](Napi::Value answer) {
        auto claim = answer.As<Napi::Object>();
        groups = FromArray(claim["groups"], ReadIntegers);
        singles = ReadIntegers(claim["singles"]);
      });

  auto nodes = graph.GetNodes();
  // ONNX Runtime then frees its copy of the weights, once Compile has seen them.
  OrtNodeFusionOptions options{ORT_API_VERSION, /*drop_constant_initializers=*/true};
  for (const auto& group : groups) {
    std::vector<const OrtNode*> members;
    for (int64_t index : group) members.push_back(nodes.at(index));
    Ort::ThrowOnError(
        Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, members.data(), members.size(), &options));
  }
  for (int64_t index : singles) {
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddSingleNode(support, nodes.at(index)));
  }
} catch (const std::exception& error) {
  client.claim_failure = error.what();
  throw;
}

std::shared_ptr<Partition> Build(Client& client, Ort::ConstGraph graph, Ort::ConstNode fused) {
  int64_t id = 0;
  client.Ask(
      "compile", [&](Napi::Env env, Loans& loans) { return DescribeGraph(env, graph, fused, loans); },
      [&](Napi::Value answer) { id = ReadInteger(answer); });
  return std::make_shared<Partition>(client, id);
}

// ONNX Runtime's own If, with its results left on the device. It matches a kernel whose range of versions holds the
// node's only if that range is closed; TypeScript decides which versions to claim.
void AddIfKernel(Ort::KernelRegistry& kernels) {
  constexpr int kLastVersion = 1000;
  auto create = [](void*, const OrtKernelInfo* info, OrtKernelImpl** kernel) {
    return Ort::GetEpApi().CreateIfKernel(info, kernel);
  };
  Ort::KernelDefBuilder builder;
  builder.SetDomain("").SetOperatorType("If").SetSinceVersion(1, kLastVersion).SetExecutionProvider(kProviderName);
  Ort::ThrowOnError(kernels.AddKernel(builder.SetInputMemType(0, OrtMemTypeCPUInput).Build(), create, nullptr));
}

Provider& Self(OrtEp* provider) { return *static_cast<Provider*>(provider); }

}  // namespace

Provider::Provider(std::shared_ptr<Client> owner)
    : OrtEp{}, client(std::move(owner)), kernels(CopyKernels(client.get())) {
  ort_version_supported = ORT_API_VERSION;
  AddIfKernel(kernels);
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return Guard([&] { Claim(*Self(self).client, Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count, OrtNodeComputeInfo** built,
               OrtNode**) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) {
        auto partition = Build(*Self(self).client, Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]));
        built[i] = Self(self).partitions.emplace_back(std::move(partition)).get();
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) noexcept {};  // `partitions` owns them.
  GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** registry) noexcept {
    return Guard([&] { *registry = Self(self).kernels; });
  };
  CreateAllocator = [](OrtEp* self, const OrtMemoryInfo*, OrtAllocator** allocator) noexcept {
    return Guard([&] { *allocator = new Allocator(Self(self).client); });  // The factory releases it.
  };
}

}  // namespace sinter::ort
