#include "engine/tables/onnx_table.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace muster {
namespace {

using OnnxType = OnnxTensor::Type;

template <typename Of>
std::vector<double> EachOf(const std::vector<const Feature*>& features, const Of& of) {
  std::vector<double> values;
  values.reserve(features.size());
  for (const Feature* feature : features) values.push_back(std::invoke(of, *feature));
  return values;
}

// Does what FeatureEncoder does to numbers, in float64 as it does.
std::string EncodeNumbers(const Schema& schema, OnnxGraph& graph) {
  std::vector<const Feature*> features;
  std::vector<std::string> columns;
  std::vector<int64_t> flagged;
  for (const Feature& feature : schema.features) {
    if (feature.categorical()) continue;
    if (feature.flag_missing) flagged.push_back(std::ssize(features));
    features.push_back(&feature);
    if (feature.element > 0) continue;
    columns.push_back(feature.type == ColumnType::kList ? feature.column
                                                        : graph.Unsqueeze(feature.column, 1));
  }
  if (features.empty()) return "";
  const auto each = [&](const auto& of) { return graph.Constant(EachOf(features, of)); };
  const std::string raw = graph.Concat(columns, 1);
  const std::string missing = graph.Add("IsNaN", {raw});
  std::string z = graph.Add("Where", {missing, each(&Feature::fill), raw});
  z = graph.Add("Mul", {graph.Add("Sub", {z, each(&Feature::center)}), each(&Feature::factor)});
  const std::string bent =
      graph.Add("Mul", {z, each([](const Feature& of) { return of.clip > 0 ? 1 / of.clip : 0; })});
  const std::string square =
      graph.Add("Add", {graph.Add("Mul", {bent, bent}), graph.Constant(std::vector{1.0})});
  z = graph.Cast(graph.Add("Div", {z, graph.Add("Sqrt", {square})}), OnnxType::kFloat);
  if (flagged.empty()) return z;
  const std::string flags = graph.Add(
      "Gather", {graph.Cast(missing, OnnxType::kFloat), graph.Constant(flagged)}, {{"axis", 1}});
  return graph.Concat({z, flags}, 1);
}

// Returns the keys that a category may come as, and sets the slot of each, counted from `first`.
OnnxTensor KeysOf(const Feature& feature, int64_t first, std::vector<int64_t>& slots) {
  if (feature.type != ColumnType::kText) {
    std::vector<double> numbers;
    for (int slot = 0; slot < feature.slots(); ++slot) {
      const bool named = slot < std::ssize(feature.categories);
      numbers.push_back(named ? CategoryNumber(feature.categories[slot]).value_or(NAN) : NAN);
      slots.push_back(first + slot);
    }
    return OnnxTensor::Of(numbers);
  }
  std::map<std::string, int64_t> slot_of;
  for (const std::string& name : feature.categories) slot_of[name] = first++;
  if (feature.flag_missing) {
    for (const std::string_view gap : kMissingTexts) slot_of.emplace(gap, first);
  }
  for (const char* spelling : {"True", "TRUE", "False", "FALSE"}) {
    const auto plain = slot_of.find(std::string(PlainBoolean(spelling)));
    if (plain != slot_of.end()) slot_of.emplace(spelling, plain->second);
  }
  std::vector<std::string> texts;
  for (const auto& [text, slot] : slot_of) {
    texts.push_back(text);
    slots.push_back(slot);
  }
  return OnnxTensor::Of(texts);
}

std::string EncodeCategories(const Schema& schema, bool embedded, OnnxGraph& graph) {
  const InputShape shape = schema.Shape();
  const std::vector<int64_t> unseen = {embedded ? shape.embedded_slots : shape.one_hot_slots};
  std::vector<std::string> columns;
  for (int64_t first = 0; const Feature& feature : schema.features) {
    if (!feature.categorical() || feature.embedded != embedded) continue;
    std::vector<int64_t> slots;
    const OnnxTensor keys = KeysOf(feature, first, slots);
    columns.push_back(graph.Unsqueeze(graph.Add("LabelEncoder", {feature.column},
                                                {{"keys_tensor", keys},
                                                 {"values_tensor", OnnxTensor::Of(slots)},
                                                 {"default_tensor", OnnxTensor::Of(unseen)}}),
                                      1));
    first += feature.slots();
  }
  return columns.empty() ? "" : graph.Concat(columns, 1);
}

void AddOutput(std::string name, const std::string& value, OnnxType type, int64_t width,
               OnnxGraph& graph) {
  while (std::ranges::count(graph.inputs, name, &OnnxGraph::Port::name) > 0) name += '_';
  graph.nodes.push_back({"Identity", {value}, name});
  graph.outputs.push_back({name, type, width});
}

// Does what `muster predict` does to a model's outputs.
void AddPredictions(const TableNetwork& model, const std::string& outputs, OnnxGraph& graph) {
  const Schema& schema = model.schema();
  const int64_t width = schema.outputs();
  const std::string x = graph.Cast(outputs, OnnxType::kDouble);
  if (model.loss() == Loss::kCrossEntropy) {
    const std::string best = graph.Add("ArgMax", {outputs}, {{"axis", 1}, {"keepdims", 0}});
    const bool numeric = schema.target.type == ColumnType::kNumber;
    std::vector<double> numbers;
    numbers.reserve(schema.target.categories.size());
    for (const std::string& name : schema.target.categories)
      numbers.push_back(CategoryNumber(name).value_or(NAN));
    const std::string classes =
        numeric ? graph.Constant(numbers) : graph.Constant(schema.target.categories);
    AddOutput("prediction", graph.Add("Gather", {classes, best}),
              numeric ? OnnxType::kDouble : OnnxType::kString, 0, graph);
    AddOutput("probabilities", graph.Add("Softmax", {x}), OnnxType::kDouble, width, graph);
  } else if (model.loss() == Loss::kBce) {
    const std::string labels = graph.Add("Greater", {x, graph.Constant(std::vector{0.0})});
    AddOutput("prediction", graph.Cast(labels, OnnxType::kInt64), OnnxType::kInt64, width, graph);
    AddOutput("probabilities", graph.Add("Sigmoid", {x}), OnnxType::kDouble, width, graph);
  } else {
    const std::vector<const Feature*> scalers = schema.TargetScalers();
    std::string y = graph.Add("Mul", {x, graph.Constant(EachOf(scalers, &Feature::scale))});
    y = graph.Add("Add", {y, graph.Constant(EachOf(scalers, &Feature::center))});
    const bool one = schema.targets.empty();
    if (one) y = graph.Add("Squeeze", {y, graph.Constant(std::vector<int64_t>{1})});
    AddOutput("prediction", y, OnnxType::kDouble, one ? 0 : width, graph);
  }
}

}  // namespace

OnnxGraph ToOnnx(const TableNetwork& model, const Tensors& weights) {
  const Schema& schema = model.schema();
  OnnxGraph graph;
  for (const Feature& feature : schema.features) {
    if (feature.element > 0) continue;
    graph.inputs.push_back(
        {feature.column, feature.type == ColumnType::kText ? OnnxType::kString : OnnxType::kDouble,
         feature.type == ColumnType::kList ? feature.width : 0});
    while (feature.column.starts_with(graph.prefix)) graph.prefix += '_';
  }
  const OnnxBatch batch{EncodeNumbers(schema, graph),
                        EncodeCategories(schema, /*embedded=*/false, graph),
                        EncodeCategories(schema, /*embedded=*/true, graph)};
  AddPredictions(model, model.AddToOnnx(weights, batch, graph), graph);
  return graph;
}

}  // namespace muster
