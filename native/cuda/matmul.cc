#include "matmul.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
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
  Check(setter(handle.get(), attribute, &value, sizeof value), "describing a matmul");
}

int64_t BytesOf(cudaDataType type) {
  if (type == CUDA_R_64F) return 8;
  if (type == CUDA_R_32F || type == CUDA_R_32I) return 4;
  return type == CUDA_R_16F || type == CUDA_R_16BF ? 2 : 1;
}

class Layout {
 public:
  Layout(cudaDataType type, int64_t rows, int64_t columns, bool transposed, int64_t batch, int64_t stride) {
    const auto& lt = CublasLt();
    if (transposed) std::swap(rows, columns);
    layout_ = Make("describing a matrix", lt.cublasLtMatrixLayoutDestroy, lt.cublasLtMatrixLayoutCreate, type, rows,
                   columns, rows);
    if (batch > 1) {
      auto set = lt.cublasLtMatrixLayoutSetAttribute;
      Set(set, layout_, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
      Set(set, layout_, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
    }
    int64_t steps = (rows | (batch > 1 ? stride : 0)) * BytesOf(type) | 16;
    alignment_ = steps & -steps;
  }

  cublasLtMatrixLayout_t get() const { return layout_.get(); }
  // Of the start of every column, in bytes, up to the 16 that the widest loads need.
  int64_t alignment() const { return alignment_; }

 private:
  Owned<cublasLtMatrixLayout_t> layout_;
  int64_t alignment_;
};

struct Layouts {
  Layouts(const Matmul& matmul, const MatmulSizes& of)
      : a(TypeOf(matmul.typeA), of.m, of.k, matmul.transposeA, of.batch, of.strideA),
        b(TypeOf(matmul.typeB), of.k, of.n, matmul.transposeB, of.batch, of.strideB),
        d(TypeOf(matmul.typeD), of.m, of.n, false, of.batch, of.m * of.n) {}

  bool AreAlignedAs(const Layouts& other) const {
    return a.alignment() >= other.a.alignment() && b.alignment() >= other.b.alignment() &&
           d.alignment() >= other.d.alignment();
  }

  Layout a, b, d;
};

using Algorithm = cublasLtMatmulHeuristicResult_t;

// Asked for beyond the limit when some algorithms are avoided, since one of them may have many configurations.
constexpr int kSpareGuesses = 128;

// All of a matmul but its sizes.
struct Operation {
  explicit Operation(const Matmul& matmul) : matmul(matmul), type(TypeOf(matmul.typeD)) {
    const auto& lt = CublasLt();
    auto compute = matmul.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    if (sumType() != CUDA_R_32F) compute = sumType() == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32I;
    operation =
        Make("describing a matmul", lt.cublasLtMatmulDescDestroy, lt.cublasLtMatmulDescCreate, compute, sumType());
    uint32_t epilogue = matmul.bias ? (matmul.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                                    : (matmul.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT);
    Describe(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    Describe(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{matmul.transposeA ? CUBLAS_OP_T : CUBLAS_OP_N});
    Describe(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{matmul.transposeB ? CUBLAS_OP_T : CUBLAS_OP_N});
    // A search looks at the bias's alignment, and never at what it points to.
    if (matmul.bias) Describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{256});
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

  // The heuristic's best guesses, which are none if nothing supports the layouts.
  std::vector<Algorithm> Search(Context& context, const Layouts& of, uint64_t workspace, int limit) const {
    const auto& lt = CublasLt();
    auto preference =
        Make("describing a search", lt.cublasLtMatmulPreferenceDestroy, lt.cublasLtMatmulPreferenceCreate);
    auto set = lt.cublasLtMatmulPreferenceSetAttribute;
    Set(set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::min(workspace, matmul.workspaceLimit));
    // The other schemes add up partial products in the output's type, which may have only 16 bits.
    uint32_t schemes = type == sumType() ? CUBLASLT_REDUCTION_SCHEME_MASK : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    Set(set, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes);

    auto avoided = context.AvoidedAlgorithms();
    int count = 0, asked = avoided.empty() ? limit : limit + kSpareGuesses;
    std::vector<Algorithm> found(asked);
    cublasStatus_t status =
        lt.cublasLtMatmulAlgoGetHeuristic(context.cublasLt(), operation.get(), of.a.get(), of.b.get(), of.d.get(),
                                          of.d.get(), preference.get(), asked, found.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    Check(status, "searching cuBLASLt's algorithms");
    found.resize(count);
    if (avoided.empty()) return found;
    auto isAvoided = [&](const Algorithm& each) {
      int32_t id = 0;
      Check(lt.cublasLtMatmulAlgoConfigGetAttribute(&each.algo, CUBLASLT_ALGO_CONFIG_ID, &id, sizeof id, nullptr),
            "naming an algorithm");
      return std::count(avoided.begin(), avoided.end(), id) > 0;
    };
    found.erase(std::remove_if(found.begin(), found.end(), isAvoided), found.end());
    found.resize(std::min<size_t>(found.size(), limit));
    return found;
  }

  Matmul matmul;
  // Of the result.
  cudaDataType type;
  Owned<cublasLtMatmulDesc_t> operation;
};

class MatmulTask : public Task {
 public:
  MatmulTask(std::shared_ptr<Context> context, const Matmul& matmul, const Algorithm& algorithm)
      : Task(std::move(context)),
        operation_(matmul),
        planned_{Layouts(matmul, matmul), algorithm.algo},
        workspace_(algorithm.workspaceSize) {}

  size_t addresses() const override { return 4 + operation_.matmul.bias + operation_.matmul.residual; }
  size_t workspace() const override { return workspace_; }

  void Launch(const Arguments& arguments, Stream& stream) const override {
    const char* action = "cuBLASLt's matmul";
    std::lock_guard lock(mutex_);
    if (operation_.matmul.bias) operation_.Describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, arguments.Pointer(2));
    if (arguments.count <= addresses()) return Check(Multiply(planned_, workspace_, arguments, stream), action);

    Key key = KeyOf(arguments);
    auto [m, n, k, batch, strideA, strideB, workspace] = key;
    if (m == 0 || n == 0 || batch == 0) return;
    Sized& sized = SizedFor(key);
    cublasStatus_t status = Multiply(sized, workspace, arguments, stream);
    // Checking an algorithm does not find every objection.
    if (!sized.searched && (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE)) {
      Search(sized, workspace);
      status = Multiply(sized, workspace, arguments, stream);
    }
    Check(status, action);
  }

 private:
  // The words that follow the addresses.
  using Key = std::array<int64_t, 7>;
  static constexpr size_t kMaxSized = 512;

  struct Sized {
    Layouts layouts;
    cublasLtMatmulAlgo_t algorithm;
    bool searched = false;
  };

  Key KeyOf(const Arguments& arguments) const {
    Key key;
    if (arguments.count != addresses() + key.size()) throw std::invalid_argument("a matmul takes seven sizes, or none");
    for (size_t i = 0; i < key.size(); ++i) {
      uint64_t word = arguments.At(addresses() + i);
      if (word > (i < 4 ? uint64_t{INT32_MAX} : uint64_t{1} << 40))
        throw std::invalid_argument("a matmul's size is out of range");
      key[i] = word;
    }
    return key;
  }

  Sized& SizedFor(const Key& key) const {
    if (auto known = sized_.find(key); known != sized_.end()) return known->second;
    auto [m, n, k, batch, strideA, strideB, workspace] = key;
    if (k == 0) throw std::invalid_argument("a matmul needs something to sum over");
    Sized sized{Layouts(operation_.matmul, {m, n, k, batch, strideA, strideB}), planned_.algorithm};
    if (!Supports(sized, workspace)) Search(sized, workspace);
    if (sized_.size() == kMaxSized) sized_.clear();
    return sized_.emplace(key, std::move(sized)).first->second;
  }

  bool Supports(const Sized& sized, uint64_t workspace) const {
    const Layouts& of = sized.layouts;
    // cuBLASLt does not promise to check alignment, and a misaligned load is fatal to the process.
    if (!of.AreAlignedAs(planned_.layouts)) return false;
    Algorithm checked{};
    cublasStatus_t status =
        CublasLt().cublasLtMatmulAlgoCheck(context_->cublasLt(), operation_.operation.get(), of.a.get(), of.b.get(),
                                           of.d.get(), of.d.get(), &sized.algorithm, &checked);
    return status == CUBLAS_STATUS_SUCCESS && checked.workspaceSize <= workspace;
  }

  void Search(Sized& sized, uint64_t workspace) const {
    auto found = operation_.Search(*context_, sized.layouts, workspace, 1);
    if (found.empty()) throw std::runtime_error("cuBLASLt has no algorithm for those sizes");
    sized.algorithm = found[0].algo;
    sized.searched = true;
  }

  cublasStatus_t Multiply(const Sized& sized, size_t workspace, const Arguments& arguments, Stream& stream) const {
    const Layouts& of = sized.layouts;
    bool residual = operation_.matmul.residual;
    size_t d = addresses() - 2;
    return CublasLt().cublasLtMatmul(
        context_->cublasLt(), operation_.operation.get(), operation_.Scale(true), arguments.Pointer(0), of.a.get(),
        arguments.Pointer(1), of.b.get(), operation_.Scale(residual), arguments.Pointer(d - residual), of.d.get(),
        arguments.Pointer(d), of.d.get(), &sized.algorithm, arguments.Pointer(d + 1), workspace, stream.handle());
  }

  Operation operation_;
  Sized planned_;
  size_t workspace_;
  // Guards the bias's address, which is part of the operation, and the other sizes that have been launched.
  mutable std::mutex mutex_;
  mutable std::map<Key, Sized> sized_;
};

class MatmulChoices : public Choices {
 public:
  MatmulChoices(std::shared_ptr<Context> context, const Matmul& matmul)
      : context_(std::move(context)), matmul_(matmul) {
    results_ = Operation(matmul).Search(*context_, Layouts(matmul, matmul), matmul.workspaceLimit,
                                        std::clamp(matmul.choices, 1, 64));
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
    return std::make_shared<MatmulTask>(context_, matmul_, results_[index]);
  }

 private:
  std::shared_ptr<Context> context_;
  Matmul matmul_;
  std::vector<Algorithm> results_;
};

}  // namespace

std::shared_ptr<Choices> PlanMatmul(std::shared_ptr<Context> context, const Matmul& matmul) {
  return std::make_shared<MatmulChoices>(std::move(context), matmul);
}

}  // namespace sinter
