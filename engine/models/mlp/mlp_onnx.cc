#include "engine/models/mlp/mlp_onnx.h"

#include <algorithm>
#include <numbers>
#include <vector>

namespace muster {
namespace {

std::string OnnxNumber(float value, OnnxGraph& graph) { return graph.Constant(std::vector{value}); }

std::string OnnxWeights(const NamedTensor& tensor, OnnxGraph& graph) {
  return graph.Constant(tensor.values, tensor.shape);
}

// Computes what NumberEmbedding describes. `next` is the first of its tensors. The numbers come
// first in the values within, since each has weights of its own.
std::string OnnxEmbeddedNumbers(const TabularParts& parts, const NamedTensor* next,
                                const std::string& numbers, OnnxGraph& graph) {
  const int64_t count = next->shape.front();
  const std::string gain = graph.Constant((next++)->values, {count, 1, 1});
  const auto by_number = [&](const std::vector<float>& values) {
    return graph.Transpose(graph.Constant(values, {std::ssize(values) / count, 1, count}),
                           {2, 1, 0});
  };
  const std::string z = graph.Unsqueeze(graph.Transpose(numbers, {1, 0}), 2);
  std::vector<std::string> sums = {
      graph.Add("Mul", {z, graph.Constant(std::vector<float>(kNumberEmbeddingSize))})};
  const auto add = [&](const std::string& bases, const NamedTensor& weights) {
    sums.push_back(
        graph.Add("MatMul", {bases, graph.Transpose(OnnxWeights(weights, graph), {2, 0, 1})}));
  };
  if (parts.waves > 0) {
    const std::string turned = graph.Add("Mul", {z, by_number(next[0].values)});
    add(graph.Add("Cos", {graph.Add("Add", {turned, by_number(next[1].values)})}), next[2]);
    next += 3;
  }
  if (parts.ramps > 0) {
    std::string ramps = graph.Add("Sub", {z, by_number(parts.middles)});
    ramps = graph.Add("Mul", {ramps, by_number(parts.slopes)});
    ramps = graph.Add("Max", {ramps, OnnxNumber(-0.5F, graph)});
    add(graph.Add("Min", {ramps, OnnxNumber(0.5F, graph)}), *next);
  }
  const std::string all = graph.Add("Mul", {graph.Concat({z, graph.Add("Sum", sums)}, 2), gain});
  return graph.Add("Flatten", {graph.Transpose(all, {1, 2, 0})});
}

// The first layer looks its one-hot inputs up, so that they are never written out.
std::string OnnxFirstLayer(const MlpConfig& model, std::span<const NamedTensor> weights,
                           const OnnxBatch& batch, OnnxGraph& graph) {
  std::vector<std::string> dense;
  if (!batch.embedded_slots.empty()) {
    std::vector<float> table = weights.back().values;
    table.resize(table.size() + kEmbeddingSize);
    const std::string rows =
        graph.Constant(table, {model.inputs.embedded_slots + 1, kEmbeddingSize});
    dense.push_back(graph.Add("Flatten", {graph.Add("Gather", {rows, batch.embedded_slots})}));
  }
  if (!batch.numbers.empty()) {
    dense.push_back(model.tabular
                        ? OnnxEmbeddedNumbers(*model.tabular, &weights[3 * model.hidden.size() + 2],
                                              batch.numbers, graph)
                        : batch.numbers);
  }
  const int64_t outputs = weights[0].shape[0];
  const int64_t inputs = weights[0].shape[1];
  // A row for each of the inputs from `first` to `end`, and one of zeros for any past the last.
  const auto rows = [&](int64_t first, int64_t end) {
    std::vector<float> values((end - first) * outputs);
    for (int64_t in = first; in < std::min(end, inputs); ++in) {
      for (int64_t out = 0; out < outputs; ++out)
        values[(in - first) * outputs + out] = weights[0].values[out * inputs + in];
    }
    return graph.Constant(values, {end - first, outputs});
  };
  const int64_t first_slot = inputs - model.inputs.one_hot_slots;
  std::vector<std::string> terms = {OnnxWeights(weights[1], graph)};
  if (!dense.empty())
    terms.push_back(graph.Add("MatMul", {graph.Concat(dense, 1), rows(0, first_slot)}));
  if (!batch.one_hot_slots.empty()) {
    const std::string chosen =
        graph.Add("Gather", {rows(first_slot, inputs + 1), batch.one_hot_slots});
    terms.push_back(graph.Add("ReduceSum", {chosen, graph.Constant(std::vector<int64_t>{1})},
                              {{"keepdims", 0}}));
  }
  return graph.Add("Sum", terms);
}

std::string OnnxActivation(Activation activation, const std::string& x, OnnxGraph& graph) {
  if (activation == Activation::kTanh) return graph.Add("Tanh", {x});
  if (activation == Activation::kSigmoid) return graph.Add("Sigmoid", {x});
  if (activation == Activation::kSelu) return graph.Add("Selu", {x});
  if (activation == Activation::kSilu) return graph.Add("Mul", {x, graph.Add("Sigmoid", {x})});
  if (activation == Activation::kRelu) return graph.Add("Relu", {x});
  const std::string erf =
      graph.Add("Erf", {graph.Add("Div", {x, OnnxNumber(std::numbers::sqrt2_v<float>, graph)})});
  const std::string twice = graph.Add("Mul", {x, graph.Add("Add", {erf, OnnxNumber(1, graph)})});
  return graph.Add("Mul", {twice, OnnxNumber(0.5F, graph)});
}

}  // namespace

std::string AddMlpToOnnx(const MlpConfig& model, std::span<const NamedTensor> weights,
                         const OnnxBatch& batch, OnnxGraph& graph) {
  const size_t layers = model.hidden.size();
  std::string x = OnnxFirstLayer(model, weights, batch, graph);
  for (size_t layer = 0; layer < layers; ++layer) {
    std::string active = OnnxActivation(model.activation, x, graph);
    if (model.tabular) {
      const std::string shares = OnnxWeights(weights[2 * (layers + 1) + layer], graph);
      active = graph.Add("Add", {x, graph.Add("Mul", {shares, graph.Add("Sub", {active, x})})});
    }
    x = graph.Add("Gemm",
                  {active, OnnxWeights(weights[2 * layer + 2], graph),
                   OnnxWeights(weights[2 * layer + 3], graph)},
                  {{"transB", 1}});
  }
  return x;
}

}  // namespace muster
