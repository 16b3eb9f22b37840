#include "engine/models/user/output_rules.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>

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
  const Schema& schema = model.schema;
  return width == schema.outputs() || (width == 1 && schema.target.categories.size() == 2);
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

// Returns the output that is named `given`, or else the only one whose name ends in `usual`.
const Output* FindByName(const std::vector<const Output*>& outputs,
                         const std::optional<std::string>& given, const std::string& usual) {
  std::vector<const Output*> nested;
  for (const Output* output : outputs) {
    if (output->name == given.value_or(usual)) return output;
    if (output->name.ends_with("." + usual)) nested.push_back(output);
  }
  if (given)
    Refuse("model.output is ", Quoted(*given), ", but it returns ", DescribeOutputs(outputs));
  return nested.size() == 1 ? nested.front() : nullptr;
}

[[noreturn]] void RefuseSeveral(std::string_view wanted,
                                const std::vector<const Output*>& outputs) {
  Refuse("it returns several tensors that may be the ", wanted, ": ", DescribeOutputs(outputs),
         ". Name the right one in model.output.");
}

std::vector<const Output*> AllOf(const std::vector<Output>& outputs) {
  if (outputs.empty()) Refuse("it returns no tensor of floats");
  std::vector<const Output*> all;
  all.reserve(outputs.size());
  for (const Output& output : outputs) all.push_back(&output);
  return all;
}

// The axes of `output` without which it has the shape of `target`, of those that may hold classes.
std::vector<int64_t> ClassAxes(const at::Tensor& output, const at::Tensor& target) {
  std::vector<int64_t> axes;
  if (output.dim() != target.dim() + 1 || !output.is_floating_point()) return axes;
  for (const int64_t axis : {int64_t{1}, target.dim()}) {
    std::vector<int64_t> sizes = output.sizes().vec();
    sizes.erase(sizes.begin() + axis);
    if (sizes == target.sizes() && output.size(axis) > 1) axes.push_back(axis);
  }
  return axes;
}

// Picks the output that one of Muster's losses takes.
const Output& ChooseForLoss(const UserConfig& model, const std::vector<Output>& outputs,
                            const at::Tensor& target) {
  const std::vector<const Output*> all = AllOf(outputs);
  const Output& first = outputs.front();
  if (!model.named_io || first.name.empty()) return first;
  if (const Output* named = FindByName(all, model.output, "logits")) return *named;
  const auto fits = [&](const Output& output) {
    return model.indexes() ? !ClassAxes(output.tensor, target).empty()
                           : FitsExactly(model, WidthOf(output.tensor, target.size(0)));
  };
  std::vector<const Output*> fitting;
  int by_row = 0;
  for (const Output& output : outputs) {
    const int64_t width = WidthOf(output.tensor, target.size(0));
    if (fits(output) || HoldsLabels(model, width)) fitting.push_back(&output);
    by_row += width > 0 ? 1 : 0;
  }
  const int64_t exact = std::ranges::count_if(outputs, fits);
  // Features are wide enough for any label, so width alone does not make a tensor the logits.
  if (fitting.size() == 1 && (exact == 1 || by_row == 1)) return *fitting.front();
  if (fitting.empty() || (exact == 1 && fits(first))) return first;
  RefuseSeveral("logits", all);
}

// The prediction of a model whose loss is the user's.
struct Candidate {
  const Output* output = nullptr;
  bool sure = false;  // No other output could be meant, so it may be scored.
};

Candidate ChooseBesideLoss(const UserConfig& model, const std::vector<Output>& outputs,
                           int64_t rows, const Output& loss) {
  std::vector<const Output*> others = AllOf(outputs);
  if (model.output && !model.returns_loss) return {FindByName(others, model.output, ""), true};
  std::erase_if(others, [&](const Output* each) {
    const bool unused =
        model.loss_function && std::ranges::count(model.loss_function->outputs, each->name) == 0;
    return each == &loss || unused || each->tensor.dim() == 0 || WidthOf(each->tensor, rows) == 0;
  });
  // torchvision's segmentation models return "out" and "aux".
  for (const char* usual : {"logits", "out"}) {
    if (const Output* named = FindByName(others, std::nullopt, usual)) return {named, true};
  }
  return {others.empty() ? nullptr : others.front(), others.size() == 1};
}

// Whether the output's own sides agree with the target's, where both have several.
bool HasTargetsSides(const at::Tensor& output, const at::Tensor& target) {
  const at::Tensor ours = output.select(0, 0).squeeze();
  const at::Tensor theirs = target.select(0, 0).squeeze();
  return ours.dim() <= 1 || theirs.dim() <= 1 || ours.sizes() == theirs.sizes();
}

// Whether an output that a user's loss takes can be scored against the target too.
bool CanBeScored(const UserConfig& model, int64_t width, const Output& loss) {
  const Feature& target = model.schema.target;
  if (!model.has_target() || std::ranges::count(model.target_shape, -1) > 0) return false;
  const bool by_class = loss.reduction && loss.reduction->labels.defined();
  // An embedding is wide enough for any label too, so the loss must show that these are logits.
  if (by_class && target.by_value)
    return loss.reduction->values.size(-1) == width && HoldsLabels(model, width);
  return FitsExactly(model, width);
}

[[noreturn]] void RefuseShape(const UserConfig& model, const at::Tensor& output, int64_t rows) {
  std::string needed = "one number for each sample. For classes, set data.task to classification";
  if (model.indexes()) {
    needed =
        absl::StrCat("the target's shape [", rows, ", ", absl::StrJoin(model.target_shape, ", "),
                     "], with a side for the classes in second or last place");
  } else if (!model.target_shape.empty()) {
    needed = absl::StrCat("the target's shape [", rows, ", ",
                          absl::StrJoin(model.target_shape, ", "), "]");
  } else if (model.loss == Loss::kCrossEntropy) {
    const int classes = model.schema.outputs();
    needed = absl::StrCat("[", rows, ", ", classes, "]: a logit for each class",
                          WidthOf(output, rows) > classes
                              ? ". If the data lacks some classes, list all in data.classes"
                              : "");
  }
  Refuse("it returns the shape [", absl::StrJoin(output.sizes(), ", "), "], but the job needs ",
         needed);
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

// Whether `loss` is computed from a log-softmax of `output`.
bool TakesAsLogits(const at::Tensor& loss, const at::Tensor& output) {
  std::vector<const torch::autograd::Node*> pending = {loss.grad_fn().get()};
  std::set<const torch::autograd::Node*> seen = {nullptr, output.grad_fn().get()};
  while (!pending.empty()) {
    const torch::autograd::Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    for (const torch::autograd::Edge& edge : node->next_edges()) {
      if (edge.function == output.grad_fn() && node->name().starts_with("LogSoftmax")) return true;
      pending.push_back(edge.function.get());
    }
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

const Output& ChooseLossOutput(const UserConfig& model, const std::vector<Output>& outputs,
                               int64_t rows) {
  const std::vector<const Output*> all = AllOf(outputs);
  if (!model.named_io || outputs.front().name.empty()) return outputs.front();
  if (const Output* named = FindByName(all, model.output, "loss")) return *named;
  std::vector<const Output*> fitting = all;
  std::erase_if(fitting, [&](const Output* each) {
    const bool single = each->tensor.dim() == 0 && each->tensor.is_floating_point();
    return !single && WidthOf(each->tensor, rows) != 1;
  });
  if (fitting.size() > 1) RefuseSeveral("loss", all);
  return fitting.empty() ? outputs.front() : *fitting.front();
}

OutputReading ReadOutputs(const UserConfig& model, const std::vector<Output>& outputs,
                          const at::Tensor& target, const Output* loss) {
  const int64_t rows = target.size(0);
  const auto [chosen, sure] = loss != nullptr
                                  ? ChooseBesideLoss(model, outputs, rows, *loss)
                                  : Candidate{&ChooseForLoss(model, outputs, target), true};
  if (chosen == nullptr) return {};
  const at::Tensor& output = chosen->tensor;
  OutputReading reading{.name = chosen->name, .width = WidthOf(output, rows)};
  if (model.indexes()) {
    const std::vector<int64_t> axes = ClassAxes(output, target);
    if (loss == nullptr && axes.empty()) RefuseShape(model, output, rows);
    if (loss == nullptr && axes.size() > 1) {
      Refuse("in the shape [", absl::StrJoin(output.sizes(), ", "),
             "] that it returns, the classes ",
             "may be second or last. Give a loss function, or have the model return its loss.");
    }
    if (sure && axes.size() == 1) reading.class_axis = axes.front();
    reading.probabilities = EndsInProbabilities(output);
    return reading;
  }
  reading.soft_labels = loss != nullptr && model.has_target() && target.dim() == 2 &&
                        output.sizes() == target.sizes() && TakesAsLogits(loss->tensor, output);
  if (reading.soft_labels) {
    reading.class_axis = 1;
    return reading;
  }
  const bool alike = reading.width > 0 && (output.dim() == 0 || HasTargetsSides(output, target));
  if (loss == nullptr && reading.width > 0 && !alike) RefuseShape(model, output, rows);
  if (loss == nullptr || (sure && alike && CanBeScored(model, reading.width, *loss)))
    reading.form = model.loss;
  const bool classes = reading.form == Loss::kCrossEntropy;
  reading.probabilities =
      model.named_io && reading.width > 0 && (classes || reading.form == Loss::kBce) &&
      (EndsInProbabilities(output) || (classes && SumsToOne(output.reshape({rows, -1}))));
  return reading;
}

std::vector<std::string> ClassesOf(const UserConfig& model, const OutputReading& reading) {
  const std::vector<std::string>& present = model.schema.target.categories;
  const int64_t width = reading.width;
  if (reading.form == Loss::kModel || !HoldsLabels(model, width)) return present;
  std::vector<std::string> classes;
  classes.reserve(width);
  for (int64_t label = 0; label < width; ++label) classes.push_back(absl::StrCat(label));
  for (const std::string& name : present) {
    classes[static_cast<size_t>(CategoryNumber(name).value_or(0))] = name;
  }
  return classes;
}

const Output& OutputNamed(const std::vector<Output>& outputs, const std::string& name) {
  return *FindByName(AllOf(outputs), name, "");
}

at::Tensor OutputByRow(const UserConfig& model, const OutputReading& reading,
                       const std::vector<Output>& outputs, int64_t rows) {
  const at::Tensor& output = OutputNamed(outputs, reading.name.value_or("")).tensor;
  if (!output.is_floating_point()) Refuse("it returns no tensor of floats");
  const int64_t width = WidthOf(output, rows);
  if (!FitsExactly(model, width)) RefuseShape(model, output, rows);
  at::Tensor values = (output.dim() == 2 ? output : output.reshape({rows, width})).to(at::kFloat);
  if (width != model.schema.outputs()) {
    if (reading.probabilities) return Logarithm(at::cat({values.neg().add(1), values}, 1));
    return at::cat({at::zeros_like(values), values}, 1);
  }
  if (!reading.probabilities) return values;
  return reading.form == Loss::kBce ? Logarithm(values).sub(Logarithm(values.neg().add(1)))
                                    : Logarithm(values);
}

at::Tensor OutputByClass(const OutputReading& reading, const std::vector<Output>& outputs) {
  const at::Tensor values = OutputNamed(outputs, reading.name.value_or("")).tensor.to(at::kFloat);
  return (reading.probabilities ? Logarithm(values) : values).movedim(reading.class_axis, 1);
}

}  // namespace muster
