#include "cudnn_layers.h"

#include <stdexcept>

namespace sinter {
namespace {

constexpr const char* kDescribing = "describing a layer to cuDNN";
constexpr float kOne = 1, kZero = 0;

int Narrow(int64_t size) {
  if (size < 0 || size > INT32_MAX) throw std::invalid_argument("a size is too large for cuDNN");
  return static_cast<int>(size);
}

std::vector<int> Narrow(const std::vector<int64_t>& sizes) {
  std::vector<int> narrowed;
  for (int64_t size : sizes) narrowed.push_back(Narrow(size));
  return narrowed;
}

Owned<cudnnTensorDescriptor_t> Describe(const CudnnGraph::Tensor& tensor) {
  if (tensor.dtype != "float32" || tensor.sizes.size() != tensor.strides.size()) {
    throw std::invalid_argument("a layer takes float32 tensors with a stride for each axis");
  }
  auto descriptor = Make(kDescribing, Cudnn().cudnnDestroyTensorDescriptor, Cudnn().cudnnCreateTensorDescriptor);
  Check(Cudnn().cudnnSetTensorNdDescriptor(descriptor.get(), CUDNN_DATA_FLOAT, Narrow(tensor.sizes.size()),
                                           Narrow(tensor.sizes).data(), Narrow(tensor.strides).data()),
        kDescribing);
  return descriptor;
}

class PoolingTask : public Task {
 public:
  PoolingTask(std::shared_ptr<Context> context, const Pooling& pooling)
      : Task(std::move(context)),
        input_(Describe(pooling.input)),
        output_(Describe(pooling.output)),
        pooling_(Make(kDescribing, Cudnn().cudnnDestroyPoolingDescriptor, Cudnn().cudnnCreatePoolingDescriptor)) {
    size_t axes = pooling.window.size();
    if (pooling.pads.size() != axes || pooling.strides.size() != axes) throw std::invalid_argument("the axes differ");
    auto mode = CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    Check(Cudnn().cudnnSetPoolingNdDescriptor(pooling_.get(), mode, CUDNN_PROPAGATE_NAN, Narrow(axes),
                                              Narrow(pooling.window).data(), Narrow(pooling.pads).data(),
                                              Narrow(pooling.strides).data()),
          kDescribing);
  }

  size_t addresses() const override { return 3; }

  void Launch(const Arguments& arguments, Stream& stream) const override {
    Check(Cudnn().cudnnPoolingForward(stream.cudnn(), pooling_.get(), &kOne, input_.get(), arguments.Pointer(0), &kZero,
                                      output_.get(), arguments.Pointer(1)),
          "cuDNN's pooling");
  }

 private:
  Owned<cudnnTensorDescriptor_t> input_, output_;
  Owned<cudnnPoolingDescriptor_t> pooling_;
};

class LrnTask : public Task {
 public:
  LrnTask(std::shared_ptr<Context> context, const Lrn& lrn)
      : Task(std::move(context)),
        tensor_(Describe(lrn.tensor)),
        lrn_(Make(kDescribing, Cudnn().cudnnDestroyLRNDescriptor, Cudnn().cudnnCreateLRNDescriptor)) {
    Check(Cudnn().cudnnSetLRNDescriptor(lrn_.get(), Narrow(lrn.window), lrn.alpha, lrn.beta, lrn.bias), kDescribing);
  }

  size_t addresses() const override { return 3; }

  void Launch(const Arguments& arguments, Stream& stream) const override {
    Check(Cudnn().cudnnLRNCrossChannelForward(stream.cudnn(), lrn_.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne,
                                              tensor_.get(), arguments.Pointer(0), &kZero, tensor_.get(),
                                              arguments.Pointer(1)),
          "cuDNN's LRN");
  }

 private:
  Owned<cudnnTensorDescriptor_t> tensor_;
  Owned<cudnnLRNDescriptor_t> lrn_;
};

class BatchNormTask : public Task {
 public:
  BatchNormTask(std::shared_ptr<Context> context, const BatchNorm& norm)
      : Task(std::move(context)),
        channels_(norm.tensor.sizes.at(1)),
        tensor_(Describe(norm.tensor)),
        statistics_(Describe({{1, channels_, 1, 1}, {channels_, 1, 1, 1}, "float32"})) {}

  size_t addresses() const override { return 6; }
  size_t workspace() const override { return channels_ * sizeof(float); }

  void Launch(const Arguments& arguments, Stream& stream) const override {
    // The scale already holds the variance's part, so cuDNN is given a variance of 1.
    constexpr unsigned kBitsOfOne = 0x3f800000;
    Check(Driver().cuMemsetD32Async(arguments.At(5), kBitsOfOne, channels_, stream.handle()), "filling memory");
    Check(Cudnn().cudnnBatchNormalizationForwardInference(
              stream.cudnn(), CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, tensor_.get(), arguments.Pointer(0),
              tensor_.get(), arguments.Pointer(4), statistics_.get(), arguments.Pointer(2), arguments.Pointer(3),
              arguments.Pointer(1), arguments.Pointer(5), /*epsilon=*/0),
          "cuDNN's batch norm");
  }

 private:
  int64_t channels_;
  Owned<cudnnTensorDescriptor_t> tensor_, statistics_;
};

class LstmTask : public Task {
 public:
  LstmTask(std::shared_ptr<Context> context, const Lstm& lstm)
      : Task(std::move(context)),
        lstm_(lstm),
        rnn_(Make(kDescribing, Cudnn().cudnnDestroyRNNDescriptor, Cudnn().cudnnCreateRNNDescriptor)),
        input_(Sequences(lstm.features)),
        output_(Sequences(lstm.units)),
        state_(Describe({{1, lstm.batch, lstm.units}, {lstm.batch * lstm.units, lstm.units, 1}, "float32"})) {
    const auto& cudnn = Cudnn();
    int units = Narrow(lstm.units);
    Check(cudnn.cudnnSetRNNDescriptor_v8(rnn_.get(), CUDNN_RNN_ALGO_STANDARD, CUDNN_LSTM, CUDNN_RNN_SINGLE_INP_BIAS,
                                         CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT,
                                         lstm.tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH, Narrow(lstm.features), units,
                                         units, /*numLayers=*/1, /*dropoutDesc=*/nullptr, CUDNN_RNN_PADDED_IO_DISABLED),
          kDescribing);
    auto side = context_->BorrowSideStream();
    size_t reserve = 0;
    Check(cudnn.cudnnGetRNNWeightSpaceSize(side->cudnn(), rnn_.get(), &weightBytes_), kDescribing);
    Check(cudnn.cudnnGetRNNTempSpaceSizes(side->cudnn(), rnn_.get(), CUDNN_FWD_MODE_INFERENCE, input_.get(),
                                          &scratchBytes_, &reserve),
          kDescribing);
    LocateWeights(side->cudnn());
  }

  size_t addresses() const override { return 6; }
  size_t workspace() const override { return ScratchOffset() + scratchBytes_; }

  void Launch(const Arguments& arguments, Stream& stream) const override {
    uint64_t weights = arguments.At(1), workspace = arguments.At(5);
    for (const auto& [offset, bytes] : pieces_) {
      Check(Driver().cuMemcpyDtoDAsync(workspace + offset, weights, bytes, stream.handle()), "copying weights");
      weights += bytes;
    }
    float* output = static_cast<float*>(arguments.Pointer(4));
    char* space = static_cast<char*>(arguments.Pointer(5));
    std::lock_guard lock(mutex_);
    Check(Cudnn().cudnnRNNForward(stream.cudnn(), rnn_.get(), CUDNN_FWD_MODE_INFERENCE, nullptr, input_.get(),
                                  arguments.Pointer(0), output_.get(), output, state_.get(), arguments.Pointer(2),
                                  nullptr, state_.get(), arguments.Pointer(3),
                                  output + lstm_.time * lstm_.batch * lstm_.units, weightBytes_, space, scratchBytes_,
                                  space + ScratchOffset(), 0, nullptr),
          "cuDNN's LSTM");
  }

 private:
  size_t ScratchOffset() const { return (weightBytes_ + 255) / 256 * 256; }

  Owned<cudnnRNNDataDescriptor_t> Sequences(int64_t width) const {
    auto descriptor = Make(kDescribing, Cudnn().cudnnDestroyRNNDataDescriptor, Cudnn().cudnnCreateRNNDataDescriptor);
    std::vector<int> lengths(Narrow(lstm_.batch), Narrow(lstm_.time));
    Check(Cudnn().cudnnSetRNNDataDescriptor(descriptor.get(), CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                                            Narrow(lstm_.time), Narrow(lstm_.batch), Narrow(width), lengths.data(),
                                            nullptr),
          kDescribing);
    return descriptor;
  }

  // cuDNN does not promise a layout for its weights, so each matrix and bias is copied to where it says.
  void LocateWeights(cudnnHandle_t handle) {
    char* const base = reinterpret_cast<char*>(uintptr_t{1} << 32);
    auto shape = Make(kDescribing, Cudnn().cudnnDestroyTensorDescriptor, Cudnn().cudnnCreateTensorDescriptor);
    for (int part = 0; part < 12; ++part) {
      void *matrix = nullptr, *bias = nullptr;
      Check(Cudnn().cudnnGetRNNWeightParams(handle, rnn_.get(), 0, weightBytes_, base, part % 8, shape.get(), &matrix,
                                            shape.get(), &bias),
            kDescribing);
      size_t offset = static_cast<char*>(part < 8 ? matrix : bias) - base;
      size_t bytes = sizeof(float) * lstm_.units * (part < 4 ? lstm_.features : part < 8 ? lstm_.units : 1);
      if (offset > weightBytes_ || bytes > weightBytes_ - offset) throw std::runtime_error("cuDNN misplaced a weight");
      if (pieces_.empty() || pieces_.back().first + pieces_.back().second != offset) pieces_.emplace_back(offset, 0);
      pieces_.back().second += bytes;
    }
  }

  Lstm lstm_;
  // cuDNN takes the layer's descriptor as one that it may change.
  mutable std::mutex mutex_;
  Owned<cudnnRNNDescriptor_t> rnn_;
  Owned<cudnnRNNDataDescriptor_t> input_, output_;
  Owned<cudnnTensorDescriptor_t> state_;
  size_t weightBytes_ = 0, scratchBytes_ = 0;
  // For each run of the given weights, its offset among cuDNN's and its size.
  std::vector<std::pair<size_t, size_t>> pieces_;
};

}  // namespace

std::shared_ptr<Task> PlanLayer(std::shared_ptr<Context> context, const Layer& layer) {
  // The main stream's handle is made here, so that no run waits for it.
  context->main().cudnn();
  if (auto* pooling = std::get_if<Pooling>(&layer)) return std::make_shared<PoolingTask>(context, *pooling);
  if (auto* lrn = std::get_if<Lrn>(&layer)) return std::make_shared<LrnTask>(context, *lrn);
  if (auto* norm = std::get_if<BatchNorm>(&layer)) return std::make_shared<BatchNormTask>(context, *norm);
  return std::make_shared<LstmTask>(context, std::get<Lstm>(layer));
}

}  // namespace sinter
