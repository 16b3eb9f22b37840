#include "engine/models/recurrent/recurrent_network.h"

#include <algorithm>
#include <utility>

#include "engine/models/recurrent/unrolling.h"

namespace muster {
namespace {

// A chunk takes fewer lanes if its history would be larger than this.
constexpr int64_t kHistoryBytes = int64_t{16} << 20;

}  // namespace

RecurrentNetwork::RecurrentNetwork(RecurrentConfig model, Precision precision,
                                   const Kernels& kernels)
    : model_(std::move(model)), precision_(precision), kernels_(kernels) {
  const int units = model_.hidden;
  const auto take_work = [this](int64_t rows) {
    return std::exchange(work_rows_, work_rows_ + rows);
  };
  int tallest = 0;
  for (int l = 0; l <= model_.layers; ++l) {
    const bool head = l == model_.layers;
    const int inputs = model_.InputsOf(l);
    const int columns = head ? inputs : inputs + units;
    const int blocks = model_.cell == Cell::kRnn ? 1 : 4;
    const Layer& layer =
        layers_.emplace_back(Layer{.inputs = inputs,
                                   .columns = columns,
                                   .rows = head ? model_.outputs() : blocks * units,
                                   .stride = WholeLines(columns),
                                   .offset = flat_size_,
                                   .history = step_rows_});
    flat_size_ += int64_t{layer.rows} * layer.stride + int64_t{2} * WholeLines(layer.rows);
    work_per_step_ += int64_t{layer.rows} * columns;
    step_rows_ += layer.stride + layer.rows + (head || model_.cell != Cell::kLstm ? 0 : units);
    layers_.back().work = take_work(columns + units + 2 * layer.rows);
    tallest = std::max(tallest, layer.rows);
  }
  embeddings_ = flat_size_;
  flat_size_ += int64_t{model_.embedded_slots} * kEmbeddingSize;
  gate_deltas_ = take_work(tallest);
  drawn_ = take_work(model_.horizon);
  saved_ = take_work(int64_t{2} * model_.layers * units);
  const int64_t lane_bytes = (model_.training_steps + 1) * step_rows_ * int64_t{sizeof(float)};
  while (lanes_ > kLineFloats && lanes_ * lane_bytes > kHistoryBytes) lanes_ /= 2;
}

RecurrentNetwork::Scratch RecurrentNetwork::MakeScratch() const {
  return {.history = FloatBuffer((model_.training_steps + 1) * step_rows_ * lanes_),
          .work = FloatBuffer(work_rows_ * lanes_),
          .dropout = std::vector<LaneKeys>(model_.layers)};
}

template <typename TensorsType, typename Visit>
void RecurrentNetwork::Zip(TensorsType& tensors, float* flat, const Visit& visit) const {
  const auto zip = [&](auto* values, float* places, int64_t count) {
    for (int64_t i = 0; i < count; ++i) visit(values[i], places[i]);
  };
  const int64_t units = model_.hidden;
  auto tensor = tensors.begin();
  for (int l = 0; l < model_.layers; ++l, tensor += kTensorsPerLayer) {
    const Layer& layer = layers_[l];
    for (int64_t row = 0; row < model_.gates() * units; ++row) {
      const int64_t own = model_.cell == Cell::kGru && row >= 2 * units ? row + units : row;
      zip(&tensor[0].values[row * layer.inputs], layer.Weights(flat).Row(row), layer.inputs);
      zip(&tensor[1].values[row * units], layer.Weights(flat).Row(own) + layer.inputs, units);
      visit(tensor[2].values[row], layer.Bias(flat, 0)[row]);
      visit(tensor[3].values[row], layer.Bias(flat, 1)[own]);
    }
  }
  const Layer& head = layers_.back();
  for (int64_t row = 0; row < head.rows; ++row) {
    zip(&tensor[0].values[row * units], head.Weights(flat).Row(row), units);
    visit(tensor[1].values[row], head.Bias(flat, 0)[row]);
  }
  zip(tensors.back().values.data(), flat + embeddings_, flat_size_ - embeddings_);
}

Tensors RecurrentNetwork::Unpack(float* flat) const {
  Tensors tensors = ZeroTensors(model_);
  Zip(tensors, flat, [](float& to, float from) { to = from; });
  return tensors;
}

void RecurrentNetwork::Pack(const Tensors& tensors, float* flat) const {
  Zip(tensors, flat, [](float from, float& to) { to = from; });
}

std::vector<GradientMatrix> RecurrentNetwork::Matrices() const {
  std::vector<GradientMatrix> matrices;
  for (const Layer& layer : layers_) {
    if (model_.cell != Cell::kGru || &layer == &layers_.back()) {
      matrices.push_back({layer.offset, layer.rows, layer.columns, layer.stride});
      continue;
    }
    // These leave out the parts that must stay zero.
    const int64_t units = model_.hidden;
    const int64_t block = units * layer.stride;
    matrices.insert(matrices.end(),
                    {{layer.offset, 2 * units, layer.columns, layer.stride},
                     {layer.offset + 2 * block, units, layer.inputs, layer.stride},
                     {layer.offset + 3 * block + layer.inputs, units, units, layer.stride}});
  }
  return matrices;
}

void RecurrentNetwork::Predict(float* weights, const WindowInputs& inputs, int rows,
                               Scratch& scratch, float* outputs) const {
  Unrolling(*this, weights, inputs, rows, scratch).Predict(outputs);
}

double RecurrentNetwork::Accumulate(float* weights, const WindowInputs& inputs, int rows,
                                    uint64_t dropout_key, Scratch& scratch,
                                    float* gradients) const {
  return Unrolling(*this, weights, inputs, rows, scratch).Accumulate(dropout_key, gradients);
}

void RecurrentNetwork::Sample(float* weights, const WindowInputs& inputs, int rows, uint64_t seed,
                              Scratch& scratch, float* paths) const {
  Unrolling(*this, weights, inputs, rows, scratch).Sample(seed, paths);
}

}  // namespace muster
