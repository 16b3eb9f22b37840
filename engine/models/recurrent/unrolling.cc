#include "engine/models/recurrent/unrolling.h"

#include <algorithm>
#include <numeric>

#include "engine/api/time_account.h"

namespace muster {

RecurrentNetwork::Unrolling::Unrolling(const RecurrentNetwork& network, float* weights,
                                       const WindowInputs& inputs, int rows, Scratch& scratch)
    : network_(network),
      model_(network.model_),
      kernels_(network.kernels_),
      weights_(weights),
      inputs_(inputs),
      rows_(rows),
      lanes_(WholeLines(rows)),
      scratch_(scratch) {
  for (const Layer& layer : network_.layers_) {
    std::transform(layer.Bias(weights, 0), layer.Bias(weights, 0) + layer.rows,
                   layer.Bias(weights, 1), SummedBias(layer), std::plus());
  }
  ForEachState(0,
               [&](float* own, float* /*saved*/) { std::fill_n(own, model_.hidden * lanes_, 0); });
}

CellStep RecurrentNetwork::Unrolling::CellAt(int step, int l) const {
  const Layer& layer = network_.layers_[l];
  return {.cell = model_.cell,
          .units = model_.hidden,
          .lanes = lanes_,
          .gates = GatesAt(step, layer),
          .hidden_before = HiddenBefore(step, layer),
          .state_before = StateBefore(step, layer),
          .hidden = HiddenBefore(step + 1, layer),
          .state = StateBefore(step + 1, layer),
          .above = InputsAt(step, network_.layers_[l + 1])};
}

HeadOutputs RecurrentNetwork::Unrolling::OutputsAt(int step, int lane) const {
  const Layer& head = network_.layers_.back();
  const float* first = GatesAt(step, head) + lane;
  return {first[0], head.rows > 1 ? first[lanes_] : 0, head.rows > 2 ? first[2 * lanes_] : 0};
}

void RecurrentNetwork::Unrolling::Feed(int step, int window, Matrix to, int64_t copies) const {
  const auto spread = [&to, copies](const float* values, int size) {
    if (copies == 1) {
      for (int i = 0; i < size; ++i) *to.Row(i) = values[i];
    } else {
      for (int i = 0; i < size; ++i) std::fill_n(to.Row(i), copies, values[i]);
    }
    to.data = to.Row(size);
  };
  spread(inputs_.inputs + (int64_t{window} * inputs_.steps + step) * model_.inputs, model_.inputs);
  for (int column = 0; column < model_.embedded_columns; ++column) {
    static constexpr std::array<float, kEmbeddingSize> kUnknown{};
    const int64_t slot = inputs_.categories[window * model_.embedded_columns + column];
    spread(slot < 0 ? kUnknown.data() : weights_ + network_.embeddings_ + slot * kEmbeddingSize,
           kEmbeddingSize);
  }
}

void RecurrentNetwork::Unrolling::FeedWindows(int step) {
  const Layer& first = network_.layers_.front();
  if (rows_ < lanes_) std::fill_n(InputsAt(step, first), first.inputs * lanes_, 0);
  const int banded = model_.embedded_columns > 0 ? 0 : rows_ / kLineFloats * kLineFloats;
  kernels_.transpose(inputs_.inputs + int64_t{step} * model_.inputs,
                     int64_t{inputs_.steps} * model_.inputs, banded, model_.inputs,
                     {InputsAt(step, first), lanes_});
  for (int window = banded; window < rows_; ++window) {
    Feed(step, window, {InputsAt(step, first) + window, lanes_}, 1);
  }
}

void RecurrentNetwork::Unrolling::Drop(int step, int l, float* values) {
  if (!dropout_key_ || !model_.Drops(l)) return;
  kernels_.drop_lanes(DropoutMask(model_.dropout, *dropout_key_, l), scratch_.dropout[l],
                      static_cast<uint32_t>(step) * model_.hidden, model_.hidden, lanes_, values);
}

void RecurrentNetwork::Unrolling::Forward(int step, const GemmArgs* folded) {
  for (int l = 0; const Layer& layer : network_.layers_) {
    GemmArgs product = l == 0 && folded != nullptr ? *folded
                                                   : GemmArgs{.m = layer.rows,
                                                              .k = layer.columns,
                                                              .a = layer.Weights(weights_).data,
                                                              .a_stride = layer.stride};
    product.n = static_cast<int>(lanes_);
    product.b = {InputsAt(step, layer) + (layer.columns - product.k) * lanes_, lanes_};
    product.c = {GatesAt(step, layer), lanes_};
    product.row_start = SummedBias(layer);
    product.precision = network_.precision_;
    kernels_.multiply(product);
    if (l == model_.layers) return;
    const CellStep cell = CellAt(step, l);
    kernels_.cell_forward(cell);
    Drop(step, l++, cell.above);
  }
}

void RecurrentNetwork::Unrolling::Predict(float* outputs) {
  const int64_t width = model_.outputs();
  for (int step = 0; step < inputs_.steps; ++step) {
    FeedWindows(step);
    Forward(step);
    for (int window = 0; window < rows_; ++window) {
      std::copy_n(OutputsAt(step, window).begin(), width,
                  outputs + (int64_t{window} * inputs_.steps + step) * width);
    }
  }
}

double RecurrentNetwork::Unrolling::Differentiate(int step) {
  const Layer& head = network_.layers_.back();
  float* deltas = GatesAt(step, head);
  double loss = 0;
  for (int lane = 0; lane < lanes_; ++lane) {
    const int64_t at = int64_t{lane} * inputs_.steps + step;
    HeadOutputs outputs{};
    if (lane < rows_ && inputs_.observed[at] != 0) {
      outputs = OutputsAt(step, lane);
      loss +=
          DifferentiateHead(model_.head, inputs_.targets[at], inputs_.FrameOf(lane).level, outputs);
    }
    for (int i = 0; i < std::min<int>(head.rows, outputs.size()); ++i)
      deltas[i * lanes_ + lane] = outputs[i];
  }
  return loss;
}

// Adds to the layer's gradients, and sets the deltas of its inputs from `first_passing` on.
void RecurrentNetwork::Unrolling::BackwardLinear(int step, const Layer& layer, float* deltas,
                                                 int first_passing, float* gradients) {
  kernels_.add_lanes(deltas, layer.rows, lanes_, BiasSums(layer));
  kernels_.multiply({.m = layer.rows,
                     .n = layer.columns,
                     .k = rows_,
                     .a = deltas,
                     .a_stride = lanes_,
                     .b = {InputsAt(step, layer), lanes_},
                     .b_transposed = true,
                     .c = layer.Weights(gradients),
                     .start = layer.Weights(gradients),
                     .precision = network_.precision_});
  kernels_.multiply({.m = layer.columns - first_passing,
                     .n = static_cast<int>(lanes_),
                     .k = layer.rows,
                     .a = layer.Weights(weights_).data + first_passing,
                     .a_stride = layer.stride,
                     .a_transposed = true,
                     .b = {deltas, lanes_},
                     .c = {InputDeltas(layer) + first_passing * lanes_, lanes_},
                     .precision = network_.precision_});
}

void RecurrentNetwork::Unrolling::Backward(int step, float* gradients) {
  const std::vector<Layer>& layers = network_.layers_;
  BackwardLinear(step, layers.back(), GatesAt(step, layers.back()), 0, gradients);
  for (int l = model_.layers - 1; l >= 0; --l) {
    const Layer& layer = layers[l];
    const CellDeltas deltas{.above = InputDeltas(layers[l + 1]),
                            .later = InputDeltas(layer) + layer.inputs * lanes_,
                            .carried = Carried(layer),
                            .gates = Work(network_.gate_deltas_)};
    Drop(step, l, InputDeltas(layers[l + 1]));
    kernels_.cell_backward(CellAt(step, l), deltas);
    BackwardLinear(step, layer, deltas.gates, l == 0 ? model_.inputs : 0, gradients);
  }
  for (int i = 0; i < rows_ * model_.embedded_columns; ++i) {
    const int64_t slot = inputs_.categories[i];
    const int64_t row = model_.inputs + i % model_.embedded_columns * kEmbeddingSize;
    const float* delta = InputDeltas(layers.front()) + row * lanes_ + i / model_.embedded_columns;
    for (int64_t unit = 0; slot >= 0 && unit < kEmbeddingSize; ++unit) {
      gradients[network_.embeddings_ + slot * kEmbeddingSize + unit] += delta[unit * lanes_];
    }
  }
}

// Adds the biases' gradients, and clears what the products left in places that are no parameter's.
void RecurrentNetwork::Unrolling::FinishGradients(float* gradients) {
  for (const Layer& layer : network_.layers_) {
    const bool head = &layer == &network_.layers_.back();
    for (int row = 0; row < layer.rows; ++row) {
      const int block = model_.cell == Cell::kGru && !head ? row / model_.hidden : 0;
      const float* sums = BiasSums(layer) + int64_t{row} * kLineFloats;
      const float sum = std::accumulate(sums, sums + kLineFloats, 0.0F);
      if (block != 3) layer.Bias(gradients, 0)[row] += sum;
      if (block != 2 && !head) layer.Bias(gradients, 1)[row] += sum;
      float* weights = layer.Weights(gradients).Row(row);
      if (block == 2) std::fill(weights + layer.inputs, weights + layer.columns, 0);
      if (block == 3) std::fill_n(weights, layer.inputs, 0);
    }
  }
}

double RecurrentNetwork::Unrolling::Accumulate(uint64_t dropout_key, float* gradients) {
  TimeAccount::Spend(Activity::kForward);
  dropout_key_ = dropout_key;
  for (int l = 0; const Layer& layer : network_.layers_) {
    std::fill(InputDeltas(layer), SummedBias(layer), 0);
    for (int lane = 0; lane < rows_ && l < model_.layers && model_.Drops(l); ++lane) {
      const DropoutMask mask(model_.dropout, dropout_key, l);
      scratch_.dropout[l].Set(lane, mask.SampleKey(inputs_.ids[lane]));
    }
    ++l;
  }
  double loss = 0;
  for (int step = 0; step < inputs_.steps; ++step) {
    FeedWindows(step);
    Forward(step);
    loss += Differentiate(step);
  }
  TimeAccount::Spend(Activity::kBackward);
  for (int step = inputs_.steps - 1; step >= 0; --step) Backward(step, gradients);
  FinishGradients(gradients);
  return loss;
}

}  // namespace muster
