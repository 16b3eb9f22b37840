#include <cmath>
#include <numbers>
#include <optional>

#include "ATen/ops/cat.h"
#include "ATen/ops/gru.h"
#include "ATen/ops/linear.h"
#include "ATen/ops/lstm.h"
#include "ATen/ops/rnn_tanh.h"
#include "ATen/ops/softplus.h"
#include "worker/engine/series/forecaster.h"
#include "worker/engine/series/heads.h"
#include "worker/engine/torch_replica.h"

namespace muster {
namespace {

constexpr double kPi = std::numbers::pi;

class TorchForecaster : public TorchReplica<RecurrentModel, Forecaster> {
 public:
  using TorchReplica::TorchReplica;

  absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) override {
    MUSTER_ASSIGN_OR_RETURN(const WindowInputs inputs, WindowInputs::Of(model(), batch));
    const int64_t rows = batch.rows();
    if (rows == 0) return 0.0;
    return GuardTorch([&]() -> absl::StatusOr<double> {
      const at::Tensor masked = Borrow(inputs.observed, {rows, inputs.steps}).to(device()).eq(0);
      const at::Tensor targets =
          Borrow(inputs.targets, {rows, inputs.steps}).to(device()).masked_fill(masked, 0);
      const at::Tensor levels =
          Borrow(inputs.frames, {rows, HeadFrame::kFloats}).narrow(1, 0, 1).to(device());
      State state = FirstState(rows);
      const at::Tensor outputs =
          Unroll(Dense(inputs, rows), state, inputs.ids, DropoutMask::PassKey(config().seed, pass));
      const at::Tensor loss = Losses(outputs, targets, levels).masked_fill(masked, 0).sum();
      loss.backward();
      return loss.item<double>();
    });
  }

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    MUSTER_ASSIGN_OR_RETURN(const WindowInputs inputs, WindowInputs::Of(model(), batch));
    outputs.resize(batch.rows() * inputs.OutputsOf(model()));
    if (batch.rows() == 0) return absl::OkStatus();
    return GuardTorch([&] {
      const c10::NoGradGuard no_grad;
      State state = FirstState(batch.rows());
      Borrow(outputs.data(), {batch.rows(), inputs.steps, model().outputs()})
          .copy_(Unroll(Dense(inputs, batch.rows()), state));
      return absl::OkStatus();
    });
  }

  absl::Status Sample(const Batch& batch, std::vector<float>& paths) override {
    MUSTER_ASSIGN_OR_RETURN(const WindowInputs inputs, WindowInputs::Of(model(), batch));
    paths.resize(batch.rows() * model().horizon * model().paths);
    if (batch.rows() == 0) return absl::OkStatus();
    return GuardTorch([&] {
      const c10::NoGradGuard no_grad;
      const int lead = inputs.steps - model().horizon;
      const at::Tensor dense = Dense(inputs, batch.rows());
      State state = FirstState(batch.rows());
      if (lead > 0) Unroll(dense.narrow(1, 0, lead), state);
      for (at::Tensor& part : state) part = part.repeat_interleave(model().paths, 1);

      std::vector<at::Tensor> drawn;
      for (int ahead = 0; ahead < model().horizon; ++ahead) {
        const at::Tensor x = dense.select(1, lead + ahead).repeat_interleave(model().paths, 0);
        for (int64_t i = 0; const int lag : model().lags) {
          if (lag <= ahead) x.select(1, i++).copy_(drawn[ahead - lag]);
        }
        if (ahead > 0) x.select(1, std::ssize(model().lags)).zero_();
        drawn.push_back(DrawStep(Unroll(x.unsqueeze(1), state), inputs, ahead, paths));
      }
      return absl::OkStatus();
    });
  }

 private:
  // Each layer's last outputs, and then its cell state, which only an LSTM uses.
  using State = std::vector<at::Tensor>;

  State FirstState(int64_t rows) const {
    return State(size_t{2} * model().layers, at::zeros({1, rows, model().hidden}, device()));
  }

  // By window, step and input, with the embeddings.
  at::Tensor Dense(const WindowInputs& inputs, int64_t rows) const {
    at::Tensor given = Borrow(inputs.inputs, {rows, inputs.steps, model().inputs}).to(device());
    if (model().embedded_columns == 0) return given;
    const at::Tensor embedded =
        Embed(Borrow(inputs.categories, {rows, model().embedded_columns}).to(device(), at::kLong));
    return at::cat({given, embedded.unsqueeze(1).expand({-1, inputs.steps, -1})}, 2);
  }

  at::Tensor Unroll(at::Tensor x, State& state, const uint64_t* ids = nullptr,
                    std::optional<uint64_t> dropout_key = {}) const {
    const bool train = dropout_key.has_value();
    for (int l = 0; l < model().layers; ++l) {
      const at::TensorList weights(&parameters()[kTensorsPerLayer * l], kTensorsPerLayer);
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
      if (dropout_key && model().Drops(l)) {
        x = Drop(x, DropoutMask(model().dropout, *dropout_key, l), ids);
      }
    }
    const size_t head = kTensorsPerLayer * model().layers;
    return at::linear(x, parameters()[head], parameters()[head + 1]);
  }

  // Of each step of each window. The distributions' are in double precision.
  at::Tensor Losses(const at::Tensor& outputs, const at::Tensor& targets,
                    const at::Tensor& levels) const {
    const Head head = model().head;
    if (head == Head::kMse) return NumberLosses(Loss::kMse, outputs.select(2, 0), targets);
    if (head == Head::kMae) return NumberLosses(Loss::kMae, outputs.select(2, 0), targets);
    if (head == Head::kHuber) return NumberLosses(Loss::kHuber, outputs.select(2, 0), targets);
    const std::vector<at::Tensor> raw = outputs.to(at::kDouble).unbind(2);
    const at::Tensor y = targets.to(at::kDouble);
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
                      std::vector<float>& paths) const {
    const at::Tensor host = outputs.cpu().contiguous();
    const at::Tensor lags = at::empty({host.size(0)}, at::kFloat);
    for (int64_t number = 0; number < host.size(0); ++number) {
      const int64_t window = number / model().paths;
      const auto path = static_cast<int>(number % model().paths);
      HeadOutputs own{};
      std::copy_n(host.const_data_ptr<float>() + number * host.size(2), host.size(2), own.begin());
      const Drawn point = DrawFromHead(model().head, own, inputs.FrameOf(window),
                                       PointKey(config().seed, inputs.keys[window], path, ahead));
      paths[(window * model().horizon + ahead) * model().paths + path] = point.value;
      lags.data_ptr<float>()[number] = point.input;
    }
    return lags.to(device());
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Forecaster>> MakeTorchForecaster(const ForecasterConfig& config) {
  return MakeTorch<TorchForecaster>(config);
}

}  // namespace muster
