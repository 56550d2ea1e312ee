// The only file that includes cudnn-frontend, which is slow to compile.

#include "cudnn_graph.h"

#include <cudnn_frontend.h>

#include <mutex>
#include <stdexcept>

namespace sinter {
namespace {

namespace fe = cudnn_frontend;
using TensorPointer = std::shared_ptr<fe::graph::Tensor_attributes>;

fe::DataType_t TypeOf(const std::string& dtype) {
  if (dtype == "float16") return fe::DataType_t::HALF;
  if (dtype == "bfloat16") return fe::DataType_t::BFLOAT16;
  if (dtype == "float32") return fe::DataType_t::FLOAT;
  if (dtype == "float64") return fe::DataType_t::DOUBLE;
  throw std::invalid_argument("cuDNN does not take " + dtype);
}

void Require(fe::error_t status, const char* action) {
  if (status.is_bad()) throw std::runtime_error(std::string(action) + " failed: " + status.get_message());
}

fe::graph::Tensor_attributes& Shaped(fe::graph::Tensor_attributes& tensor, const CudnnGraph::Tensor& as) {
  return tensor.set_dim(as.sizes).set_stride(as.strides).set_data_type(TypeOf(as.dtype));
}

template <typename Attributes>
Attributes Sliding(const CudnnGraph::Operation& operation) {
  Attributes attributes;
  attributes.set_stride(operation.strides).set_dilation(operation.dilations);
  attributes.set_pre_padding(operation.before).set_post_padding(operation.after);
  return attributes;
}

fe::HeurMode_t ModeOf(const std::string& heuristic) {
  if (heuristic == "quick") return fe::HeurMode_t::A;
  if (heuristic == "fallback") return fe::HeurMode_t::FALLBACK;
  throw std::invalid_argument("cuDNN has no heuristic '" + heuristic + "'");
}

class FrontendGraph : public fe::graph::Graph {
 public:
  explicit FrontendGraph(const CudnnGraph& description) : addresses(description.inputs.size()) {
    if (description.operations.empty()) throw std::invalid_argument("a cuDNN graph needs an operation");
    set_compute_data_type(TypeOf(description.computeType));
    set_intermediate_data_type(TypeOf(description.computeType));
    set_io_data_type(TypeOf(description.inputs.at(0).dtype));
    std::vector<TensorPointer> tensors;
    for (const auto& input : description.inputs) {
      fe::graph::Tensor_attributes attributes;
      tensors.push_back(tensor(Shaped(attributes, input).set_uid(tensors.size() + 1)));
    }
    for (const auto& operation : description.operations) {
      auto results = Add(operation, tensors);
      if (results.size() != operation.outputs.size())
        throw std::invalid_argument("that is the wrong number of outputs");
      for (size_t i = 0; i < results.size(); ++i) {
        tensors.push_back(results[i]);
        Shaped(*results[i], operation.outputs[i]);
        if (&operation == &description.operations.back()) results[i]->set_output(true).set_uid(++addresses);
      }
    }
  }

  std::vector<std::string> NotesOf(size_t index) const {
    using Note = fe::NumericalNote_t;
    static const std::pair<Note, const char*> names[] = {
        {Note::TENSOR_CORE, "tensorCore"},
        {Note::DOWN_CONVERT_INPUTS, "narrowsInputs"},
        {Note::REDUCED_PRECISION_REDUCTION, "narrowSums"},
        {Note::FFT, "fft"},
        {Note::WINOGRAD, "winograd"},
        {Note::NONDETERMINISTIC, "nondeterministic"},
    };
    auto has = [](const auto& notes, auto note) { return std::find(notes.begin(), notes.end(), note) != notes.end(); };
    std::vector<std::string> notes;
    for (const auto& [note, name] : names) {
      if (has(plans.numeric_notes.at(index), note)) notes.push_back(name);
    }
    if (has(plans.behavior_notes.at(index), fe::BehaviorNote_t::RUNTIME_COMPILATION)) notes.push_back("compiles");
    return notes;
  }

  // The inputs and the outputs, whose ids are 1, 2, and so on.
  size_t addresses;

 private:
  std::vector<TensorPointer> Add(const CudnnGraph::Operation& operation, const std::vector<TensorPointer>& tensors) {
    auto input = [&](size_t i) { return tensors.at(operation.inputs.at(i)); };
    if (operation.kind == "attention") {
      const bool hasStatistics = operation.outputs.size() > 1;
      fe::graph::SDPA_attributes attention;
      attention.set_generate_stats(hasStatistics).set_attn_scale(operation.scale);
      if (operation.inputs.size() > 3) attention.set_bias(input(3));
      attention.set_causal_mask(operation.causal == "topLeft");
      attention.set_causal_mask_bottom_right(operation.causal == "bottomRight");
      auto results = sdpa(input(0), input(1), input(2), attention);
      return {results.begin(), results.begin() + 1 + hasStatistics};
    }
    if (operation.kind != "attentionGradient") return {AddOne(operation, tensors)};
    fe::graph::SDPA_backward_attributes gradient;
    gradient.set_attn_scale(operation.scale).set_causal_mask(operation.causal == "topLeft");
    auto results = sdpa_backward(input(0), input(1), input(2), input(3), input(4), input(5), gradient);
    return {results.begin(), results.end()};
  }

  TensorPointer AddOne(const CudnnGraph::Operation& operation, const std::vector<TensorPointer>& tensors) {
    auto input = [&](size_t i) { return tensors.at(operation.inputs.at(i)); };
    const std::string& kind = operation.kind;
    if (kind == "conv") return conv_fprop(input(0), input(1), Sliding<fe::graph::Conv_fprop_attributes>(operation));
    if (kind == "convData") return conv_dgrad(input(0), input(1), Sliding<fe::graph::Conv_dgrad_attributes>(operation));
    if (kind == "convFilter") {
      return conv_wgrad(input(1), input(0), Sliding<fe::graph::Conv_wgrad_attributes>(operation));
    }
    fe::graph::Pointwise_attributes attributes;
    if (kind == "add") return pointwise(input(0), input(1), attributes.set_mode(fe::PointwiseMode_t::ADD));
    if (kind != "relu") throw std::invalid_argument("cuDNN has no operation '" + kind + "'");
    if (operation.ceiling) attributes.set_relu_upper_clip(*operation.ceiling);
    return pointwise(input(0), attributes.set_mode(fe::PointwiseMode_t::RELU_FWD));
  }
};

// Keeps the GPU open for as long as a plan lives.
struct Planned {
  Planned(std::shared_ptr<Context> context, const CudnnGraph& description)
      : context(std::move(context)), graph(description) {}

  std::shared_ptr<Context> context;
  FrontendGraph graph;
  // cuDNN does not promise that threads may build or execute the plans of one graph at once.
  std::mutex mutex;
};

class CudnnTask : public Task {
 public:
  CudnnTask(std::shared_ptr<Planned> planned, int64_t index)
      : Task(planned->context), planned_(std::move(planned)), index_(index) {
    Require(planned_->graph.get_workspace_size_plan_at_index(index, workspace_), "sizing cuDNN's workspace");
  }

  size_t addresses() const override { return planned_->graph.addresses + 1; }
  size_t workspace() const override { return workspace_; }

  void Launch(const Arguments& arguments, Stream& stream) const override {
    const FrontendGraph& graph = planned_->graph;
    std::unordered_map<int64_t, void*> pointers;
    for (size_t i = 0; i < graph.addresses; ++i) pointers[i + 1] = arguments.Pointer(i);
    std::lock_guard lock(planned_->mutex);
    Require(graph.execute_plan_at_index(stream.cudnn(), pointers, arguments.Pointer(graph.addresses), index_),
            "running a cuDNN plan");
  }

 private:
  std::shared_ptr<Planned> planned_;
  int64_t index_;
  int64_t workspace_ = 0;
};

class CudnnChoices : public Choices {
 public:
  CudnnChoices(std::shared_ptr<Context> context, const CudnnGraph& description)
      : planned_(std::make_shared<Planned>(std::move(context), description)) {
    FrontendGraph& graph = planned_->graph;
    // The main stream's handle is made here, so that no run waits for it.
    planned_->context->main().cudnn();
    auto stream = planned_->context->BorrowSideStream();
    cudnnHandle_t handle = stream->cudnn();
    std::vector<fe::HeurMode_t> modes;
    for (const auto& heuristic : description.heuristics) modes.push_back(ModeOf(heuristic));
    fe::error_t status = graph.validate();
    if (status.is_good()) status = graph.build_operation_graph(handle);
    if (status.is_good()) status = graph.create_execution_plans(modes);
    if (status.is_good())
      count_ = graph.get_execution_plan_count();
    else
      refusal_ = status.get_message();
  }

  std::string Refusal() const override { return refusal_; }

  std::vector<Entry> List() const override {
    std::vector<Entry> entries(count_);
    for (size_t i = 0; i < count_; ++i) {
      Require(planned_->graph.get_plan_name_at_index(i, entries[i].name), "naming a cuDNN engine");
      entries[i].notes = planned_->graph.NotesOf(i);
    }
    return entries;
  }

  std::shared_ptr<Task> Build(size_t index) override {
    if (index >= count_) throw std::out_of_range("cuDNN offered no such engine");
    std::lock_guard lock(planned_->mutex);
    if (planned_->graph.build_plan_at_index(index).is_bad()) return nullptr;
    return std::make_shared<CudnnTask>(planned_, index);
  }

 private:
  std::shared_ptr<Planned> planned_;
  size_t count_ = 0;
  std::string refusal_;
};

}  // namespace

std::shared_ptr<Choices> PlanCudnnGraph(std::shared_ptr<Context> context, const CudnnGraph& graph) {
  return std::make_shared<CudnnChoices>(std::move(context), graph);
}

}  // namespace sinter
