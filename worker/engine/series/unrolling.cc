#include "worker/engine/series/unrolling.h"

#include <algorithm>
#include <numeric>

#include "worker/engine/time_account.h"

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

template <typename Visit>
void RecurrentNetwork::Unrolling::ForEachState(int step, const Visit& visit) {
  for (int l = 0; l < model_.layers; ++l) {
    const Layer& layer = network_.layers_[l];
    const int64_t saved = network_.saved_ + int64_t{2} * l * model_.hidden;
    visit(HiddenBefore(step, layer), Work(saved));
    if (model_.cell == Cell::kLstm) visit(StateBefore(step, layer), Work(saved + model_.hidden));
  }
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

void RecurrentNetwork::Unrolling::Feed(int step, int window, Range lanes) {
  float* place = InputsAt(step, network_.layers_.front()) + lanes.begin;
  const auto spread = [&place, stride = lanes_, count = lanes.size()](const float* values,
                                                                      int size) {
    if (count == 1) {
      for (int i = 0; i < size; ++i, place += stride) *place = values[i];
    } else {
      for (int i = 0; i < size; ++i, place += stride) std::fill_n(place, count, values[i]);
    }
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
  for (int window = banded; window < rows_; ++window) Feed(step, window, {window, window + 1});
}

void RecurrentNetwork::Unrolling::Drop(int step, int l, float* values) {
  if (!dropout_key_ || !model_.Drops(l)) return;
  kernels_.drop_lanes(DropoutMask(model_.dropout, *dropout_key_, l), scratch_.dropout[l],
                      static_cast<uint32_t>(step) * model_.hidden, model_.hidden, lanes_, values);
}

void RecurrentNetwork::Unrolling::Forward(int step) {
  for (int l = 0; const Layer& layer : network_.layers_) {
    kernels_.multiply({.m = layer.rows,
                       .n = static_cast<int>(lanes_),
                       .k = layer.columns,
                       .a = layer.Weights(weights_).data,
                       .a_stride = layer.stride,
                       .b = {InputsAt(step, layer), lanes_},
                       .c = {GatesAt(step, layer), lanes_},
                       .row_start = SummedBias(layer)});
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
  const Matrix transposed{Work(network_.transposed_), layer.stride};
  kernels_.transpose(InputsAt(step, layer), lanes_, layer.stride, static_cast<int>(lanes_),
                     transposed);
  kernels_.multiply({.m = layer.rows,
                     .n = layer.columns,
                     .k = rows_,
                     .a = deltas,
                     .a_stride = lanes_,
                     .b = transposed,
                     .c = layer.Weights(gradients),
                     .start = layer.Weights(gradients)});
  kernels_.multiply({.m = layer.columns - first_passing,
                     .n = static_cast<int>(lanes_),
                     .k = layer.rows,
                     .a = layer.Weights(weights_).data + first_passing,
                     .a_stride = layer.stride,
                     .a_transposed = true,
                     .b = {deltas, lanes_},
                     .c = {InputDeltas(layer) + first_passing * lanes_, lanes_}});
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
      std::fill(weights + (block == 2 ? layer.inputs : layer.columns), weights + layer.stride, 0);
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

void RecurrentNetwork::Unrolling::SamplePaths(Range numbers, int64_t saved_lanes, uint64_t seed,
                                              float* paths) {
  const int lead = inputs_.steps - model_.horizon;
  lanes_ = WholeLines(static_cast<int>(numbers.size()));
  // Calls `visit(window, lanes)` on each run of lanes that are paths of one window.
  const auto for_each_run = [&](const auto& visit) {
    for (int64_t begin = numbers.begin; begin < numbers.end;) {
      const int64_t window = begin / model_.paths;
      const int64_t end = std::min(numbers.end, (window + 1) * model_.paths);
      visit(static_cast<int>(window), Range{begin - numbers.begin, end - numbers.begin});
      begin = end;
    }
  };
  ForEachState(lead, [&](float* own, const float* saved) {
    for (int unit = 0; unit < model_.hidden; ++unit, own += lanes_, saved += saved_lanes) {
      for_each_run([&](int window, Range lanes) {
        std::fill_n(own + lanes.begin, lanes.size(), saved[window]);
      });
    }
  });

  float* drawn = Work(network_.drawn_);
  for (int ahead = 0; ahead < model_.horizon; ++ahead) {
    const int step = lead + ahead;
    for_each_run([&](int window, Range lanes) { Feed(step, window, lanes); });
    float* inputs = InputsAt(step, network_.layers_.front());
    const int64_t lags = std::ssize(model_.lags);
    for (int64_t i = 0; i < lags && model_.lags[i] <= ahead; ++i) {
      std::copy_n(drawn + (ahead - model_.lags[i]) * lanes_, lanes_, inputs + i * lanes_);
    }
    if (ahead > 0) std::fill_n(inputs + lags * lanes_, lanes_, 0);
    Forward(step);
    for_each_run([&](int window, Range lanes) {
      float* out = paths + (int64_t{window} * model_.horizon + ahead) * model_.paths;
      for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
        const auto path = static_cast<int>(numbers.begin + lane - int64_t{window} * model_.paths);
        const Drawn point = DrawFromHead(model_.head, OutputsAt(step, static_cast<int>(lane)),
                                         inputs_.FrameOf(window),
                                         PointKey(seed, inputs_.keys[window], path, ahead));
        out[path] = point.value;
        drawn[ahead * lanes_ + lane] = point.input;
      }
    });
  }
}

void RecurrentNetwork::Unrolling::Sample(uint64_t seed, float* paths) {
  const int lead = inputs_.steps - model_.horizon;
  for (int step = 0; step < lead; ++step) {
    FeedWindows(step);
    Forward(step);
  }
  const int64_t saved_lanes = lanes_;
  ForEachState(lead, [&](const float* own, float* saved) {
    std::copy_n(own, model_.hidden * saved_lanes, saved);
  });
  const int64_t count = int64_t{rows_} * model_.paths;
  for (int64_t begin = 0; begin < count; begin += network_.lanes_) {
    SamplePaths({begin, std::min(count, begin + network_.lanes_)}, saved_lanes, seed, paths);
  }
}

}  // namespace muster
