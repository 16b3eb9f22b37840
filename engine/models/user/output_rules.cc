#include "engine/models/user/output_rules.h"

#include <algorithm>
#include <array>
#include <limits>

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/function.h>

#include "absl/strings/str_join.h"
#include "core/base/limits.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// Returns the values per sample, or 0 unless the tensor has a row of floats for each sample.
int64_t WidthOf(const at::Tensor& tensor, int64_t rows) {
  // squeeze() drops the dimension of a batch of one.
  const bool by_row = (tensor.dim() > 0 && tensor.size(0) == rows) || rows == 1;
  return by_row && tensor.is_floating_point() ? tensor.numel() / rows : 0;
}

// One logit for two classes is that of the second, as for BCEWithLogitsLoss.
bool FitsExactly(const UserConfig& model, int64_t width) {
  return width == model.outputs() || (width == 1 && model.outputs() == 2);
}

// Whether each label is the index of one of the outputs.
bool HoldsLabels(const UserConfig& model, int64_t width) {
  const Feature& target = model.schema.target;
  return model.loss == Loss::kCrossEntropy && target.by_value &&
         std::cmp_less_equal(width, kMaxClasses) &&
         std::ranges::all_of(target.categories, [width](const std::string& name) {
           const double label = CategoryNumber(name).value_or(-1);
           return label >= 0 && label < static_cast<double>(width);
         });
}

std::string DescribeOutputs(const std::vector<const Output*>& outputs) {
  return absl::StrJoin(outputs, ", ", [](std::string* out, const Output* each) {
    absl::StrAppend(out, Quoted(each->name), " [", absl::StrJoin(each->tensor.sizes(), ", "), "]");
  });
}

const Output& Choose(const UserConfig& model, const std::vector<Output>& outputs, int64_t rows) {
  if (outputs.empty()) Refuse("it returns no tensor of floats");
  const Output& first = outputs.front();
  if (!model.named_io || first.name.empty()) return first;
  const std::string wanted = model.output.value_or(model.loss == Loss::kModel ? "loss" : "logits");
  std::vector<const Output*> all;
  std::vector<const Output*> named;
  std::vector<const Output*> fitting;
  int exact = 0;
  int by_row = 0;
  for (const Output& output : outputs) {
    if (output.name == wanted) return output;
    all.push_back(&output);
    if (!model.output && output.name.ends_with("." + wanted)) named.push_back(&output);
    const int64_t width = WidthOf(output.tensor, rows);
    if (FitsExactly(model, width) || HoldsLabels(model, width)) fitting.push_back(&output);
    exact += FitsExactly(model, width) ? 1 : 0;
    by_row += width > 0 ? 1 : 0;
  }
  if (model.output)
    Refuse("model.output is ", Quoted(wanted), ", but it returns ", DescribeOutputs(all));
  if (named.size() == 1) return *named.front();
  // Features are wide enough for any label, so width alone does not make a tensor the logits.
  if (fitting.size() == 1 && (exact == 1 || by_row == 1)) return *fitting.front();
  if (fitting.empty() || (exact == 1 && FitsExactly(model, WidthOf(first.tensor, rows))))
    return first;
  Refuse("it returns several tensors that may be the ", wanted, ": ", DescribeOutputs(all),
         ". Name the right one in model.output.");
}

// Whether the last operator that changes values is a sigmoid or a softmax.
bool EndsInProbabilities(const at::Tensor& tensor) {
  static constexpr std::array<std::string_view, 15> kPassing = {
      "Alias",  "AsStrided", "Clamp",   "Clone",  "Expand", "Mean",      "Permute", "Reshape",
      "Select", "Slice",     "Squeeze", "ToCopy", "Unsafe", "Unsqueeze", "View"};
  for (auto node = tensor.grad_fn(); node != nullptr; node = node->next_edge(0).function) {
    const std::string name = node->name();
    if (name.starts_with("SigmoidBackward") || name.starts_with("SoftmaxBackward")) return true;
    if (std::ranges::none_of(kPassing, [&](auto each) { return name.starts_with(each); })) break;
  }
  return false;
}

// Whether each row is positive and sums to one, as exp(log_softmax(x)) and [1 - p, p] do.
bool SumsToOne(const at::Tensor& by_row) {
  const at::Tensor values = by_row.detach().to(at::kFloat);
  return values.size(1) > 1 && values.min().item<float>() > 0 &&
         values.sum(1).sub(1).abs().max().item<float>() < 1e-5;
}

at::Tensor Logarithm(const at::Tensor& probabilities) {
  return probabilities.clamp_min(std::numeric_limits<float>::min()).log();
}

}  // namespace

OutputReading ReadOutputs(const UserConfig& model, const std::vector<Output>& outputs,
                          int64_t rows) {
  const Output& chosen = Choose(model, outputs, rows);
  OutputReading reading{chosen.name, WidthOf(chosen.tensor, rows)};
  reading.probabilities =
      model.named_io && model.loss == Loss::kCrossEntropy && reading.width > 0 &&
      (EndsInProbabilities(chosen.tensor) || SumsToOne(chosen.tensor.reshape({rows, -1})));
  return reading;
}

std::vector<std::string> ClassesOf(const UserConfig& model, int64_t width) {
  const std::vector<std::string>& present = model.schema.target.categories;
  if (!HoldsLabels(model, width)) return present;
  std::vector<std::string> classes;
  classes.reserve(width);
  for (int64_t label = 0; label < width; ++label) classes.push_back(absl::StrCat(label));
  for (const std::string& name : present) {
    classes[static_cast<size_t>(CategoryNumber(name).value_or(0))] = name;
  }
  return classes;
}

at::Tensor OutputForLoss(const UserConfig& model, const OutputReading& reading,
                         const std::vector<Output>& outputs, int64_t rows) {
  const auto found = std::ranges::find(outputs, reading.name, &Output::name);
  if (found == outputs.end() || !found->tensor.is_floating_point()) {
    Refuse("it returns no tensor of floats");
  }
  const at::Tensor& output = found->tensor;
  const int64_t width = WidthOf(output, rows);
  if (FitsExactly(model, width)) {
    const at::Tensor values =
        (output.dim() == 2 ? output : output.reshape({rows, width})).to(at::kFloat);
    if (width == model.outputs()) return reading.probabilities ? Logarithm(values) : values;
    if (reading.probabilities) return Logarithm(at::cat({values.neg().add(1), values}, 1));
    return at::cat({at::zeros_like(values), values}, 1);
  }
  std::string needed = "one number for each sample. For classes, set data.task to classification";
  if (model.loss == Loss::kModel) needed = "a loss for each sample, as reduction=\"none\" gives";
  if (model.loss == Loss::kCrossEntropy) {
    needed = absl::StrCat("[", rows, ", ", model.outputs(), "]: a logit for each class",
                          width > model.outputs()
                              ? ". If the data lacks some classes, list all in data.classes"
                              : "");
  }
  Refuse("it returns the shape [", absl::StrJoin(output.sizes(), ", "), "], but the job needs ",
         needed);
}

}  // namespace muster
