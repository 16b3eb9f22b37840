#include "engine/models/mlp/mlp_script.h"

#include <vector>

#include "engine/torch/script_module.h"

namespace muster {
namespace {

// Users' names reach the module as attributes only, never as source text.
constexpr std::string_view kMethods = R"(
def as_given(self, categories: Tensor, features: Tensor) -> Tensor:
    return categories.to(features.dtype).double() if features.is_floating_point() else categories

def inputs(self, features: Tensor) -> Tensor:
    fits = features.dim() == 2 and features.size(1) == len(self.columns)
    assert fits, "expected a row per sample and a column for each of model.columns"
    raw = features.double()
    numbers = raw.index_select(1, self.number_columns)
    scaled = (torch.where(numbers.isnan(), self.fills, numbers) - self.centers) * self.factors
    scaled = scaled * (1 + (scaled * self.bends).square()).rsqrt()
    flags = raw.index_select(1, self.flag_columns).isnan()
    values = raw.index_select(1, self.category_columns)
    categories = self.as_given(self.category_values, features)
    one_hots = (values == categories) | (values.isnan() & categories.isnan())
    return torch.cat([scaled.float(), flags.float(), one_hots.float()], 1)
)";

// A column's slots are its sorted categories, and then NaN if it has one for missing values.
constexpr std::string_view kEmbed = R"(
def embed(self, features: Tensor) -> Tensor:
    parts = []
    for i, column in enumerate(self.embedded_columns):
        first = self.embedded_starts[i]
        slots = self.as_given(self.embedded_values[first:self.embedded_starts[i + 1]], features)
        values = features[:, column].double().contiguous()
        last = slots.size(0) - 1
        places = torch.searchsorted(slots[~slots.isnan()], values).clamp(max=last)
        places = places.masked_fill(values.isnan(), last)
        known = (slots[places] == values) | (slots[places].isnan() & values.isnan())
        parts.append(self.embeddings_weight[first + places] * known.unsqueeze(1))
    return torch.cat(parts, 1)
)";

// The lines that replace the numbers of `x` by their embeddings.
std::string EmbedNumbersSource(const TabularParts& parts, int numbers) {
  std::string source =
      absl::StrCat("    z = x[:, :", numbers, "].unsqueeze(1)\n",
                   "    sums = torch.zeros_like(z).expand(-1, ", kNumberEmbeddingSize, ", -1)\n");
  const auto add = [&source](const char* bases, const char* weights) {
    absl::StrAppend(&source, "    sums = sums + torch.einsum('rbn,ben->ren', [", bases,
                    ", self.numbers_", weights, "])\n");
  };
  if (parts.waves > 0) add("(z * self.numbers_frequency + self.numbers_phase).cos()", "waves");
  if (parts.ramps > 0) {
    add("((z - self.ramp_middles.view(-1, z.size(2))) * self.ramp_slopes.view(-1, z.size(2)))"
        ".clamp(-0.5, 0.5)",
        "ramps");
  }
  absl::StrAppend(&source, "    z = (torch.cat([z, sums], 1) * self.numbers_gain).flatten(1)\n",
                  "    x = torch.cat([z, x[:, ", numbers, ":]], 1)\n");
  return source;
}

std::string ForwardSource(const MlpConfig& model) {
  const char* activation = "relu";
  if (model.activation == Activation::kTanh) activation = "tanh";
  if (model.activation == Activation::kSigmoid) activation = "sigmoid";
  if (model.activation == Activation::kGelu) activation = "gelu";

  if (model.activation == Activation::kSilu) activation = "silu";
  if (model.activation == Activation::kSelu) activation = "selu";
  const bool embeds = model.inputs.embedded_columns > 0;
  std::string source(embeds ? kEmbed : "");
  source += "def forward(self, features: Tensor) -> Tensor:\n";
  source += "    x = self.inputs(features)\n";
  if (model.tabular && model.inputs.numbers > 0)
    source += EmbedNumbersSource(*model.tabular, model.inputs.numbers);
  if (embeds) source += "    x = torch.cat([self.embed(features), x], 1)\n";
  for (size_t layer = 0; layer <= model.hidden.size(); ++layer) {
    if (layer > 0 && model.tabular) {
      absl::StrAppend(&source, "    x = x + self.layers_", layer - 1, "_share * (torch.",
                      activation, "(x) - x)\n");
    } else if (layer > 0) {
      absl::StrAppend(&source, "    x = torch.", activation, "(x)\n");
    }
    absl::StrAppend(&source, "    x = torch.linear(x, self.layers_", layer, "_weight, self.layers_",
                    layer, "_bias)\n");
  }
  if (model.loss != Loss::kCrossEntropy && model.loss != Loss::kBce) {
    source += "    x = x.double() * self.target_scales + self.target_centers\n";
  }
  return source + "    return x.to(features.dtype if features.is_floating_point() else x.dtype)\n";
}

void AddSchema(ScriptModule& module, const Schema& schema) {
  const c10::List<std::string> columns;  // Lists are handles, so const ones can be filled.
  const c10::List<int64_t> embedded_columns;
  const c10::List<int64_t> embedded_starts({0});
  std::vector<int64_t> number_columns;
  std::vector<int64_t> flag_columns;
  std::vector<int64_t> category_columns;
  std::vector<double> fills;
  std::vector<double> centers;
  std::vector<double> factors;
  std::vector<double> bends;  // The inverse of each number's clip, or 0.
  std::vector<double> category_values;
  std::vector<double> embedded_values;
  for (const Feature& feature : schema.features) {
    const auto column = static_cast<int64_t>(columns.size());
    columns.push_back(feature.type == ColumnType::kList
                          ? absl::StrCat(feature.column, "[", feature.element, "]")
                          : feature.column);
    if (feature.embedded) {
      std::ranges::copy(SlotValues(feature), std::back_inserter(embedded_values));
      embedded_columns.push_back(column);
      embedded_starts.push_back(std::ssize(embedded_values));
    } else if (feature.categorical()) {
      std::ranges::copy(SlotValues(feature), std::back_inserter(category_values));
      category_columns.resize(category_values.size(), column);
    } else {
      number_columns.push_back(column);
      fills.push_back(feature.fill);
      centers.push_back(feature.center);
      factors.push_back(feature.factor());
      bends.push_back(feature.clip > 0 ? 1 / feature.clip : 0);
      if (feature.flag_missing) flag_columns.push_back(column);
    }
  }
  module.AddAttribute("embedded_columns", embedded_columns);
  module.AddAttribute("embedded_starts", embedded_starts);
  module.AddBuffer("embedded_values", embedded_values);
  module.AddAttribute("columns", columns);
  module.AddAttribute("classes", c10::List<std::string>(schema.target.categories));
  module.AddBuffer("number_columns", number_columns);
  module.AddBuffer("flag_columns", flag_columns);
  module.AddBuffer("category_columns", category_columns);
  module.AddBuffer("fills", fills);
  module.AddBuffer("centers", centers);
  module.AddBuffer("factors", factors);
  module.AddBuffer("bends", bends);
  module.AddBuffer("category_values", category_values);
  std::vector<double> target_scales;
  std::vector<double> target_centers;
  for (const Feature* scaler : schema.TargetScalers()) {
    target_scales.push_back(scaler->scale);
    target_centers.push_back(scaler->center);
  }
  module.AddBuffer("target_scales", target_scales);
  module.AddBuffer("target_centers", target_centers);
}

}  // namespace

absl::StatusOr<std::string> ToTorchScript(const Schema& schema, const MlpConfig& model,
                                          const Tensors& weights) {
  return GuardTorch([&]() -> absl::StatusOr<std::string> {
    ScriptModule module("MusterModel", schema, weights);
    AddSchema(module, schema);
    if (model.tabular) {
      module.AddBuffer("ramp_middles", model.tabular->middles);
      module.AddBuffer("ramp_slopes", model.tabular->slopes);
    }
    return module.Save(absl::StrCat(kMethods, "\n", ForwardSource(model)));
  });
}

}  // namespace muster
