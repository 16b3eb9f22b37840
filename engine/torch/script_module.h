#pragma once

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include "ATen/ops/tensor.h"
#include "core/data/schema.h"
#include "engine/api/tensors.h"
#include "engine/api/torch_guard.h"
#include "torch/csrc/jit/api/module.h"

// The parts of a TorchScript export (model.pt) that the built-in models share.
namespace muster {

// Returns the value that a caller of model.pt gives for each of a feature's slots: a text's index,
// a number itself, or NaN for a missing value.
inline std::vector<double> SlotValues(const Feature& feature) {
  std::vector<double> values;
  values.reserve(feature.slots());
  for (const std::string& name : feature.categories) {
    values.push_back(feature.type == ColumnType::kText
                         ? static_cast<double>(values.size())
                         : CategoryNumber(name).value_or(kMissingNumber));
  }
  values.resize(feature.slots(), kMissingNumber);
  return values;
}

// Builds a model.pt. Every such module has the weights, with underscores for the dots in their
// names, the target's scaler, the text columns' `categories`, and `encode`. It throws as LibTorch
// does.
class ScriptModule {
 public:
  ScriptModule(const std::string& name, const Schema& schema, const Tensors& weights)
      : module_(name) {
    const c10::Dict<std::string, c10::List<std::string>> categories;
    for (const Feature& feature : schema.features) {
      if (feature.type != ColumnType::kText) continue;
      categories.insert(feature.column, c10::List<std::string>(feature.categories));
    }
    AddAttribute("training", false);
    AddAttribute("categories", categories);
    AddAttribute("target_center", schema.target.center);
    AddAttribute("target_scale", schema.target.scale);
    for (const NamedTensor& tensor : weights) {
      std::string plain = tensor.name;
      std::ranges::replace(plain, '.', '_');
      module_.register_parameter(plain, at::tensor(tensor.values, at::kFloat).view(tensor.shape),
                                 /*is_buffer=*/false);
    }
  }

  template <typename T>
  void AddBuffer(const std::string& name, const std::vector<T>& values) {
    module_.register_buffer(name, at::tensor(values, c10::CppTypeToScalarType<T>::value));
  }

  void AddAttribute(const std::string& name, const c10::IValue& value) {
    module_.register_attribute(name, value.type(), value);
  }

  // Defines the methods of `source`, and returns the file's bytes. The buffer `fills` must have
  // been added.
  std::string Save(std::string_view source) {
    constexpr std::string_view kEncode = R"(
def encode(self, column: str, values: List[str]) -> Tensor:
    index_of = {"": float("nan")}
    for index, name in enumerate(self.categories[column]):
        index_of[name] = float(index)
    indexes = [index_of.get(value.strip(), -1.0) for value in values]
    return torch.tensor(indexes, dtype=self.fills.dtype)
)";
    module_.define(absl::StrCat(kEncode, source));
    std::ostringstream bytes;
    module_.save(bytes);
    return std::move(bytes).str();
  }

 private:
  torch::jit::Module module_;
};

}  // namespace muster
