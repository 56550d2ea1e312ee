#include "matmul.h"

#include <algorithm>
#include <stdexcept>

namespace sinter {
namespace {

cudaDataType TypeOf(const std::string& dtype) {
  if (dtype == "int8") return CUDA_R_8I;
  if (dtype == "int32") return CUDA_R_32I;
  if (dtype == "e4m3") return CUDA_R_8F_E4M3;
  if (dtype == "e5m2") return CUDA_R_8F_E5M2;
  if (dtype == "float16") return CUDA_R_16F;
  if (dtype == "bfloat16") return CUDA_R_16BF;
  if (dtype == "float32") return CUDA_R_32F;
  if (dtype == "float64") return CUDA_R_64F;
  throw std::invalid_argument("cuBLASLt does not multiply " + dtype);
}

template <typename Setter, typename Handle, typename Attribute, typename Value>
void Set(Setter setter, const Owned<Handle*>& handle, Attribute attribute, Value value) {
  Check(setter(handle.get(), attribute, &value, sizeof value), "describing a matrix product");
}

struct Descriptors {
  explicit Descriptors(const Matmul& matmul) : matmul(matmul), type(TypeOf(matmul.typeD)) {
    const auto& lt = CublasLt();
    auto compute = matmul.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    if (sumType() != CUDA_R_32F) compute = sumType() == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32I;
    operation = Make("describing a matrix product", lt.cublasLtMatmulDescDestroy, lt.cublasLtMatmulDescCreate, compute,
                     sumType());
    uint32_t epilogue = matmul.bias ? (matmul.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                                    : (matmul.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT);
    Describe(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    Describe(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{matmul.transposeA ? CUBLAS_OP_T : CUBLAS_OP_N});
    Describe(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{matmul.transposeB ? CUBLAS_OP_T : CUBLAS_OP_N});
    a = Layout(TypeOf(matmul.typeA), matmul.m, matmul.k, matmul.transposeA, matmul.strideA);
    b = Layout(TypeOf(matmul.typeB), matmul.k, matmul.n, matmul.transposeB, matmul.strideB);
    d = Layout(type, matmul.m, matmul.n, false, matmul.m * matmul.n);
  }

  cudaDataType sumType() const { return type == CUDA_R_32I || type == CUDA_R_64F ? type : CUDA_R_32F; }

  // 0 or 1, in the type of the sums.
  const void* Scale(bool one) const {
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    static const int32_t integers[] = {0, 1};
    if (sumType() == CUDA_R_32F) return floats + one;
    return sumType() == CUDA_R_64F ? static_cast<const void*>(doubles + one) : integers + one;
  }

  template <typename Value>
  void Describe(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    Set(CublasLt().cublasLtMatmulDescSetAttribute, operation, attribute, value);
  }

  Owned<cublasLtMatrixLayout_t> Layout(cudaDataType element, int64_t rows, int64_t columns, bool transposed,
                                       int64_t stride) const {
    const auto& lt = CublasLt();
    if (transposed) std::swap(rows, columns);
    auto layout = Make("describing a matrix", lt.cublasLtMatrixLayoutDestroy, lt.cublasLtMatrixLayoutCreate, element,
                       rows, columns, rows);
    if (matmul.batch > 1) {
      auto set = lt.cublasLtMatrixLayoutSetAttribute;
      Set(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(matmul.batch));
      Set(set, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
    }
    return layout;
  }

  Matmul matmul;
  // Of the result.
  cudaDataType type;
  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> a, b, d;
};

class MatmulTask : public Task {
 public:
  MatmulTask(std::shared_ptr<Context> context, std::shared_ptr<Descriptors> descriptors,
             const cublasLtMatmulHeuristicResult_t& choice)
      : Task(std::move(context)), descriptors_(std::move(descriptors)), choice_(choice) {}

  size_t workspace() const override { return choice_.workspaceSize; }

  void Launch(const Arguments& arguments) const override {
    const Descriptors& of = *descriptors_;
    size_t next = 2;
    if (of.matmul.bias) of.Describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, arguments.Pointer(next++));
    void* c = arguments.Pointer(next);
    if (of.matmul.residual) ++next;

    Check(CublasLt().cublasLtMatmul(context_->cublasLt(), of.operation.get(), of.Scale(true), arguments.Pointer(0),
                                    of.a.get(), arguments.Pointer(1), of.b.get(), of.Scale(of.matmul.residual), c,
                                    of.d.get(), arguments.Pointer(next), of.d.get(), &choice_.algo,
                                    arguments.Pointer(next + 1), workspace(), context_->stream()),
          "cuBLASLt's matrix product");
  }

 private:
  std::shared_ptr<Descriptors> descriptors_;
  cublasLtMatmulHeuristicResult_t choice_;
};

class MatmulChoices : public Choices {
 public:
  MatmulChoices(std::shared_ptr<Context> context, const Matmul& matmul)
      : context_(std::move(context)), descriptors_(std::make_shared<Descriptors>(matmul)) {
    const auto& lt = CublasLt();
    const Descriptors& of = *descriptors_;
    auto preference =
        Make("describing a search", lt.cublasLtMatmulPreferenceDestroy, lt.cublasLtMatmulPreferenceCreate);
    auto set = lt.cublasLtMatmulPreferenceSetAttribute;
    Set(set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, matmul.workspaceLimit);
    // The other schemes add up partial products in the output's type, which may have only 16 bits.
    uint32_t schemes =
        of.type == of.sumType() ? CUBLASLT_REDUCTION_SCHEME_MASK : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    Set(set, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes);
    // The search looks at the bias's alignment, and never at what it points to.
    if (matmul.bias) of.Describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{256});

    int count = 0;
    results_.resize(std::clamp(matmul.choices, 1, 64));
    cublasStatus_t status = lt.cublasLtMatmulAlgoGetHeuristic(
        context_->cublasLt(), of.operation.get(), of.a.get(), of.b.get(), of.d.get(), of.d.get(), preference.get(),
        static_cast<int>(results_.size()), results_.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
      count = 0;
    else
      Check(status, "searching cuBLASLt's algorithms");
    results_.resize(count);
  }

  std::vector<Entry> List() const override {
    std::vector<Entry> entries;
    for (const auto& result : results_) {
      auto part = [&](const char* label, cublasLtMatmulAlgoConfigAttributes_t attribute, auto value) {
        Check(CublasLt().cublasLtMatmulAlgoConfigGetAttribute(&result.algo, attribute, &value, sizeof value, nullptr),
              "naming an algorithm");
        return label + std::to_string(value);
      };
      entries.push_back({part("algo", CUBLASLT_ALGO_CONFIG_ID, int32_t{}) +
                             part("_tile", CUBLASLT_ALGO_CONFIG_TILE_ID, uint32_t{}) +
                             part("_stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, uint32_t{}) +
                             part("_split", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, int32_t{}) +
                             part("_scheme", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, uint32_t{}) +
                             part("_cluster", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, uint16_t{}) +
                             part("_option", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, uint32_t{}),
                         {}});
    }
    return entries;
  }

  std::shared_ptr<Task> Build(size_t index) override {
    if (results_.at(index).state != CUBLAS_STATUS_SUCCESS) return nullptr;
    return std::make_shared<MatmulTask>(context_, descriptors_, results_[index]);
  }

 private:
  std::shared_ptr<Context> context_;
  std::shared_ptr<Descriptors> descriptors_;
  std::vector<cublasLtMatmulHeuristicResult_t> results_;
};

}  // namespace

std::shared_ptr<Choices> PlanMatmul(std::shared_ptr<Context> context, const Matmul& matmul) {
  return std::make_shared<MatmulChoices>(std::move(context), matmul);
}

}  // namespace sinter
