#include "engine/models/user/program/reduction.h"

#include <algorithm>
#include <map>
#include <vector>

#include "ATen/core/ivalue.h"
#include "ATen/ops/scalar_tensor.h"
#include "absl/strings/str_split.h"
#include "engine/models/user/program/exported_operands.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

bool IsAnyOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// A reduction whose operands are still arguments in the file's JSON.
struct WrittenReduction {
  bool mean = true;
  Json values;
  Json divisor = {{"as_none", true}};
  Json labels = {{"as_none", true}};
  Json class_weights = {{"as_none", true}};
  int64_t ignore_index = -100;
};

// Walks a graph backwards from a single number.
class ReductionFinder {
 public:
  explicit ReductionFinder(const Json& graph) : tensors_(graph.at("tensor_values")) {
    for (const Json& node : graph.at("nodes")) {
      const Json& outputs = node.at("outputs");
      if (outputs.size() == 1 && outputs[0].contains("as_tensor"))
        makers_[NameOf(outputs[0])] = &node;
    }
  }

  std::optional<WrittenReduction> Behind(const Json& argument) const {
    const Json* node = MakerOf(argument);
    if (node == nullptr) return std::nullopt;
    const std::string name = OperatorOf(*node);
    const Json first = node->at("inputs").at(0).at("arg");
    if (IsAnyOf(name, {"add", "sub", "rsub", "mul", "div"})) return BehindArithmetic(name, *node);
    const bool folds = name == "mean" || name == "sum";
    if (IsCast(name) || name == "neg" || (folds && IsOneNumber(first))) return Behind(first);
    if (folds) return WrittenReduction{name == "mean", first};
    const bool by_class = name == "cross_entropy_loss" || name.starts_with("nll_loss");
    if (!by_class && !name.ends_with("_loss") && !name.starts_with("binary_cross_entropy") &&
        name != "kl_div") {
      return std::nullopt;
    }
    const int64_t kind =
        ArgumentOf(*node, "reduction").value("as_int", int64_t{at::Reduction::Mean});
    WrittenReduction found{kind == at::Reduction::Mean, first};
    if (!by_class) return found;
    found.labels = ArgumentOf(*node, "target");
    found.class_weights = ArgumentOf(*node, "weight");
    found.ignore_index = ArgumentOf(*node, "ignore_index").value("as_int", found.ignore_index);
    return found;
  }

  bool IsOneNumber(const Json& argument) const {
    if (!argument.contains("as_tensor")) return false;
    return std::ranges::all_of(tensors_.at(NameOf(argument)).at("sizes"),
                               [](const Json& size) { return size.value("as_int", 0) == 1; });
  }

 private:
  static std::string NameOf(const Json& argument) { return argument.front().at("name"); }

  // Returns "mul" for torch.ops.aten.mul.Tensor, and for torch.ops.aten.mul_.Tensor.
  static std::string OperatorOf(const Json& node) {
    const std::vector<std::string> parts =
        absl::StrSplit(node.at("target").get<std::string>(), '.');
    std::string name = parts.size() == 5 && parts[2] == "aten" ? parts[3] : "";
    if (name.ends_with('_')) name.pop_back();
    return name;
  }

  static Json ArgumentOf(const Json& node, std::string_view name) {
    for (const Json& input : node.at("inputs")) {
      if (input.at("name") == name) return input.at("arg");
    }
    return {{"as_none", true}};
  }

  static bool IsCast(std::string_view name) {
    return IsAnyOf(name, {"to", "_to_copy", "type_as", "clone", "contiguous", "alias", "squeeze",
                          "unsqueeze", "view", "reshape"});
  }

  const Json* MakerOf(const Json& argument) const {
    if (!IsOneNumber(argument)) return nullptr;
    const auto found = makers_.find(NameOf(argument));
    return found == makers_.end() || found->second->at("inputs").empty() ? nullptr : found->second;
  }

  std::optional<WrittenReduction> BehindArithmetic(const std::string& name,
                                                   const Json& node) const {
    std::optional<WrittenReduction> found = Behind(ArgumentOf(node, "self"));
    const Json other = ArgumentOf(node, "other");
    if (!found) return std::nullopt;
    if (other.contains("as_float") || other.contains("as_int"))
      return found->mean || name == "mul" || name == "div" ? found : std::nullopt;
    if (name != "div" || found->mean) return std::nullopt;
    found->mean = true;
    found->divisor = Unclamped(other);
    return found;
  }

  // A count is often clamped, so that a batch with nothing to count gives no NaN.
  Json Unclamped(const Json& count) const {
    const Json* node = MakerOf(count);
    if (node == nullptr) return count;
    const std::string name = OperatorOf(*node);
    const bool floors =
        name == "clamp_min" || (name == "clamp" && ArgumentOf(*node, "max").contains("as_none"));
    return floors ? ArgumentOf(*node, "self") : count;
  }

  const Json& tensors_;
  std::map<std::string, const Json*> makers_;
};

at::Tensor TensorOrNone(const c10::IValue& value) {
  if (value.isNone()) return {};
  return value.isTensor() ? value.toTensor() : at::scalar_tensor(value.toScalar(), at::kDouble);
}

}  // namespace

double Reduction::Count() const {
  if (divisor.defined()) return divisor.item<double>();
  if (!labels.defined()) return static_cast<double>(values.numel());
  const at::Tensor counted = labels.ne(ignore_index);
  if (!class_weights.defined()) return counted.sum().item<double>();
  return class_weights.index_select(0, labels.masked_select(counted).to(at::kLong))
      .sum()
      .item<double>();
}

std::optional<ReductionReader> ReductionReader::Attach(Json& graph, const std::string& output) {
  const std::optional<WrittenReduction> found =
      ReductionFinder(graph).Behind({{"as_tensor", {{"name", output}}}});
  if (!found) return std::nullopt;
  Json& outputs = graph.at("outputs");
  const size_t first = outputs.size();
  for (const Json* operand :
       {&found->values, &found->divisor, &found->labels, &found->class_weights})
    outputs.push_back(*operand);
  return ReductionReader({.mean = found->mean, .ignore_index = found->ignore_index}, first);
}

std::optional<Reduction> ReductionReader::Read(std::span<const c10::IValue> outputs) const {
  Reduction reduction = constants_;
  size_t place = first_;
  for (at::Tensor* operand :
       {&reduction.values, &reduction.divisor, &reduction.labels, &reduction.class_weights}) {
    *operand = TensorOrNone(outputs[place++]);
  }
  if (reduction.divisor.defined() && reduction.divisor.requires_grad()) return std::nullopt;
  // A target of probabilities, as mixup makes, counts every sample.
  if (reduction.labels.defined() && reduction.labels.is_floating_point()) reduction.labels.reset();
  return reduction;
}

}  // namespace muster
