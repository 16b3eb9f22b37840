#include "worker/engine/torchscript_export.h"

#include <sstream>
#include <vector>

#include "ATen/ops/tensor.h"
#include "absl/strings/numbers.h"
#include "torch/csrc/jit/api/module.h"
#include "worker/engine/torch_guard.h"

namespace muster {
namespace {

// Users' names reach the module as attributes only, never as source text.
constexpr std::string_view kMethods = R"(
def encode(self, column: str, values: List[str]) -> Tensor:
    categories = self.categories[column]
    indexes = torch.zeros([len(values)]).double()
    for row, value in enumerate(values):
        name = value.strip()
        indexes[row] = categories.index(name) if name in categories else -1
    return indexes

def inputs(self, features: Tensor) -> Tensor:
    fits = features.dim() == 2 and features.size(1) == len(self.columns)
    assert fits, "expected a row per sample and a column for each of model.columns"
    raw = features.double()
    numbers = raw.index_select(1, self.number_columns)
    scaled = (torch.where(numbers.isnan(), self.fills, numbers) - self.centers) / self.scales
    flags = raw.index_select(1, self.flag_columns).isnan()
    categories = self.category_values
    if features.is_floating_point():
        categories = categories.to(features.dtype).double()
    one_hots = raw.index_select(1, self.category_columns) == categories
    return torch.cat([scaled.float(), flags.float(), one_hots.float()], 1)
)";

std::string ForwardSource(const ModelConfig& model) {
  const char* activation = "relu";
  if (model.activation == Activation::kTanh) activation = "tanh";
  if (model.activation == Activation::kSigmoid) activation = "sigmoid";
  if (model.activation == Activation::kGelu) activation = "gelu";

  std::string source = "def forward(self, features: Tensor) -> Tensor:\n";
  source += "    x = self.inputs(features)\n";
  for (size_t layer = 0; layer <= model.hidden.size(); ++layer) {
    if (layer > 0) absl::StrAppend(&source, "    x = torch.", activation, "(x)\n");
    absl::StrAppend(&source, "    x = torch.linear(x, self.layers_", layer, "_weight, self.layers_",
                    layer, "_bias)\n");
  }
  if (model.loss != Loss::kCrossEntropy) {
    source += "    x = x.double() * self.target_scale + self.target_center\n";
  }
  return source + "    return x.to(features.dtype if features.is_floating_point() else x.dtype)\n";
}

template <typename T>
void AddBuffer(torch::jit::Module& module, const std::string& name, const std::vector<T>& values) {
  module.register_buffer(name, at::tensor(values, c10::CppTypeToScalarType<T>::value));
}

void AddAttribute(torch::jit::Module& module, const std::string& name, const c10::IValue& value) {
  module.register_attribute(name, value.type(), value);
}

void AddSchema(torch::jit::Module& module, const Schema& schema) {
  const c10::List<std::string> columns;  // These two are handles, so const ones can be filled.
  const c10::Dict<std::string, c10::List<std::string>> categories;
  std::vector<int64_t> number_columns;
  std::vector<int64_t> flag_columns;
  std::vector<int64_t> category_columns;
  std::vector<double> fills;
  std::vector<double> centers;
  std::vector<double> scales;
  std::vector<double> category_values;
  for (const Feature& feature : schema.features) {
    const auto column = static_cast<int64_t>(columns.size());
    columns.push_back(feature.column);
    if (feature.is_text)
      categories.insert(feature.column, c10::List<std::string>(feature.categories));
    for (int index = 0; const std::string& name : feature.categories) {
      double value = index++;
      if (!feature.is_text) TORCH_CHECK(absl::SimpleAtod(name, &value), name, " is not a number");
      category_columns.push_back(column);
      category_values.push_back(value);
    }
    if (feature.categorical()) continue;
    number_columns.push_back(column);
    fills.push_back(feature.fill);
    centers.push_back(feature.center);
    scales.push_back(feature.scale);
    if (feature.flag_missing) flag_columns.push_back(column);
  }
  AddAttribute(module, "columns", columns);
  AddAttribute(module, "categories", categories);
  AddAttribute(module, "classes", c10::List<std::string>(schema.target.categories));
  AddAttribute(module, "target_center", schema.target.center);
  AddAttribute(module, "target_scale", schema.target.scale);
  AddBuffer(module, "number_columns", number_columns);
  AddBuffer(module, "flag_columns", flag_columns);
  AddBuffer(module, "category_columns", category_columns);
  AddBuffer(module, "fills", fills);
  AddBuffer(module, "centers", centers);
  AddBuffer(module, "scales", scales);
  AddBuffer(module, "category_values", category_values);
}

}  // namespace

absl::StatusOr<std::string> ToTorchScript(const Schema& schema, const ModelConfig& model,
                                          const Tensors& weights) {
  return GuardTorch([&]() -> absl::StatusOr<std::string> {
    torch::jit::Module module("MusterModel");
    AddAttribute(module, "training", false);
    AddSchema(module, schema);
    for (const NamedTensor& tensor : weights) {
      std::string name = tensor.name;
      std::ranges::replace(name, '.', '_');
      module.register_parameter(name, at::tensor(tensor.values, at::kFloat).view(tensor.shape),
                                /*is_buffer=*/false);
    }
    module.define(absl::StrCat(kMethods, "\n", ForwardSource(model)));
    std::ostringstream bytes;
    module.save(bytes);
    return std::move(bytes).str();
  });
}

}  // namespace muster
