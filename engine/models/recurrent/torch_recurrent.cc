#include <cmath>
#include <numbers>

#include "ATen/ops/cat.h"
#include "ATen/ops/flatten_dense_tensors.h"
#include "ATen/ops/gru.h"
#include "ATen/ops/linear.h"
#include "ATen/ops/lstm.h"
#include "ATen/ops/rnn_tanh.h"
#include "ATen/ops/softplus.h"
#include "ATen/ops/unflatten_dense_tensors.h"
#include "ATen/ops/zeros.h"
#include "engine/device/device.h"
#include "engine/forecast/heads.h"
#include "engine/models/recurrent/recurrent_engines.h"
#include "engine/torch/torch_replica.h"

namespace muster {
namespace {

constexpr double kPi = std::numbers::pi;

class TorchRecurrent : public TorchReplica<RecurrentConfig, Forecaster> {
 public:
  TorchRecurrent(const RecurrentConfig& model, const EngineSettings& settings)
      : TorchReplica(model, settings, model.layers) {}

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    MUSTER_ASSIGN_OR_RETURN(const WindowInputs inputs, WindowInputs::Of(model(), batch));
    outputs.resize(batch.rows() * inputs.OutputsOf(model()));
    return GuardTorch([&] {
      InParts(batch, [&](const TorchBatch& part, Range rows) {
        State state = FirstState(rows.size(), at::kFloat);
        Borrow(outputs.data() + rows.begin * inputs.OutputsOf(model()),
               {rows.size(), inputs.steps, model().outputs()})
            .copy_(Unroll(Dense(part), state, part));
      });
      return absl::OkStatus();
    });
  }

  absl::Status Sample(const Batch& batch, std::vector<float>& paths) override {
    MUSTER_ASSIGN_OR_RETURN(const WindowInputs inputs, WindowInputs::Of(model(), batch));
    const int64_t points = int64_t{model().horizon} * model().paths;
    paths.resize(batch.rows() * points);
    return GuardTorch([&] {
      InParts(batch, [&](const TorchBatch& part, Range rows) {
        SamplePart(part, inputs.From(model(), rows.begin), paths.data() + rows.begin * points);
      });
      return absl::OkStatus();
    });
  }

 private:
  // Each layer's last outputs, and then its cell state, which only an LSTM uses.
  using State = std::vector<at::Tensor>;

  absl::Status Check(const Batch& batch) const override {
    return WindowInputs::Of(model(), batch).status();
  }

  at::Tensor LossOf(const TorchBatch& batch, at::ScalarType precision) const override {
    const at::Tensor masked =
        batch[kObservedArray].eq(0).logical_or(batch.weights.eq(0).unsqueeze(1));
    State state = FirstState(batch.rows(), precision);
    const at::Tensor outputs = Unroll(Dense(batch).to(precision), state, batch);
    return Losses(outputs, batch[kTargetArray].masked_fill(masked, 0),
                  batch[kFrameArray].narrow(1, 0, 1))
        .masked_fill(masked, 0)
        .sum();
  }

  void SamplePart(const TorchBatch& batch, const WindowInputs& inputs, float* paths) const {
    const int lead = inputs.steps - model().horizon;
    const at::Tensor dense = Dense(batch);
    State state = FirstState(batch.rows(), at::kFloat);
    if (lead > 0) Unroll(dense.narrow(1, 0, lead), state, batch);
    for (at::Tensor& part : state) part = part.repeat_interleave(model().paths, 1);

    std::vector<at::Tensor> drawn;
    for (int ahead = 0; ahead < model().horizon; ++ahead) {
      const at::Tensor x = dense.select(1, lead + ahead).repeat_interleave(model().paths, 0);
      for (int64_t i = 0; const int lag : model().lags) {
        if (lag <= ahead) x.select(1, i++).copy_(drawn[ahead - lag]);
      }
      if (ahead > 0) x.select(1, std::ssize(model().lags)).zero_();
      drawn.push_back(DrawStep(Unroll(x.unsqueeze(1), state, batch), inputs, ahead, paths));
    }
  }

  State FirstState(int64_t rows, at::ScalarType precision) const {
    const auto options = at::TensorOptions(device()).dtype(precision);
    return State(size_t{2} * model().layers, at::zeros({1, rows, model().hidden}, options));
  }

  // Returns the first layer's inputs, with the embeddings, by window, step and input.
  at::Tensor Dense(const TorchBatch& batch) const {
    at::Tensor given = batch[kInputsArray].reshape({batch.rows(), -1, model().inputs}).contiguous();
    if (model().embedded_columns == 0) return given;
    const at::Tensor embedded = Embed(batch[kCategoriesArray].to(at::kLong));
    return at::cat({given, embedded.unsqueeze(1).expand({-1, given.size(1), -1})}, 2);
  }

  // cuDNN wants a layer's tensors end to end, in a storage of their own.
  std::vector<at::Tensor> WeightsOf(int layer, at::ScalarType precision) const {
    const at::TensorList own(&parameters()[kTensorsPerLayer * layer], kTensorsPerLayer);
    return at::unflatten_dense_tensors(at::flatten_dense_tensors(own).to(precision), own);
  }

  at::Tensor Unroll(at::Tensor x, State& state, const TorchBatch& batch) const {
    const bool train = batch.dropout_keys.defined();
    for (int l = 0; l < model().layers; ++l) {
      const std::vector<at::Tensor> weights = WeightsOf(l, x.scalar_type());
      const auto run = [&](const auto& layer, const auto& before) {
        return layer(x, before, weights, /*has_biases=*/true, /*num_layers=*/1, /*dropout=*/0.0,
                     train, /*bidirectional=*/false, /*batch_first=*/true);
      };
      at::Tensor& hidden = state[size_t{2} * l];
      at::Tensor& cell = state[size_t{2} * l + 1];
      if (model().cell == Cell::kLstm) {
        std::tie(x, hidden, cell) =
            run([](const auto&... all) { return at::lstm(all...); }, State{hidden, cell});
      } else if (model().cell == Cell::kGru) {
        std::tie(x, hidden) = run([](const auto&... all) { return at::gru(all...); }, hidden);
      } else {
        std::tie(x, hidden) = run([](const auto&... all) { return at::rnn_tanh(all...); }, hidden);
      }
      if (model().Drops(l)) x = Drop(x, batch, l);
    }
    const size_t head = kTensorsPerLayer * model().layers;
    return at::linear(x.to(at::kFloat), parameters()[head], parameters()[head + 1]);
  }

  // Returns the loss of each step of each window. A distribution's loss is in double precision,
  // except on mps, which lacks it.
  at::Tensor Losses(const at::Tensor& outputs, const at::Tensor& targets,
                    const at::Tensor& levels) const {
    const Head head = model().head;
    if (head == Head::kMse) return NumberLosses(Loss::kMse, outputs.select(2, 0), targets);
    if (head == Head::kMae) return NumberLosses(Loss::kMae, outputs.select(2, 0), targets);
    if (head == Head::kHuber) return NumberLosses(Loss::kHuber, outputs.select(2, 0), targets);
    const at::ScalarType finest = device().is_mps() ? at::kFloat : at::kDouble;
    const std::vector<at::Tensor> raw = outputs.to(finest).unbind(2);
    const at::Tensor y = targets.to(finest);
    if (head == Head::kNegativeBinomial) {
      const at::Tensor mean = at::softplus(raw[0]).add(kLeastRate).mul(levels);
      const at::Tensor shape = at::softplus(raw[1]).add(kLeastRate).reciprocal();
      return shape.lgamma()
          .add(y.add(1).lgamma())
          .sub(y.add(shape).lgamma())
          .add(mean.div(shape).log1p().mul(shape))
          .add(shape.div(mean).log1p().mul(y));
    }
    const at::Tensor spread = at::softplus(raw[1]).add(kLeastSpread);
    const at::Tensor squares = y.sub(raw[0]).div(spread).square();
    if (head == Head::kNormal) return squares.add(std::log(2 * kPi)).div(2).add(spread.log());
    const at::Tensor freedom = at::softplus(raw[2]).add(2);
    const at::Tensor power = freedom.add(1).div(2);
    return freedom.div(2)
        .lgamma()
        .sub(power.lgamma())
        .add(freedom.mul(kPi).sqrt().mul(spread).log())
        .add(squares.div(freedom).log1p().mul(power));
  }

  // Draws a step of every path on the host, as the fused engine does, and returns them as inputs.
  at::Tensor DrawStep(const at::Tensor& outputs, const WindowInputs& inputs, int ahead,
                      float* paths) const {
    const at::Tensor host = outputs.cpu().squeeze(1).t().contiguous();
    const at::Tensor lags = at::empty({host.size(1)}, at::kFloat);
    const int64_t each = model().paths;
    for (int64_t window = 0; window * each < host.size(1); ++window) {
      DrawFromHead(SupportedKernels().front(), model().head,
                   {.seed = settings().seed,
                    .window_key = inputs.keys[window],
                    .step = ahead,
                    .paths = {0, each},
                    .frame = inputs.FrameOf(window),
                    .outputs = host.const_data_ptr<float>() + window * each,
                    .stride = host.size(1)},
                   paths + (window * model().horizon + ahead) * each,
                   lags.data_ptr<float>() + window * each);
    }
    return lags.to(device());
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Forecaster>> MakeTorchRecurrent(const RecurrentConfig& model,
                                                               const EngineSettings& settings) {
  EngineSettings own = settings;
  if (own.precision == Precision::kBf16 && own.device != nullptr && !own.device->has_bf16_rnns()) {
    own.precision = Precision::kFloat32;
    own.notify(
        "the model trains in float32, since this device's recurrent layers are slow in bf16");
  }
  return MakeTorch<TorchRecurrent>(model, own);
}

}  // namespace muster
