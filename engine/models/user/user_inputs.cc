#include "engine/models/user/user_inputs.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "ATen/ops/empty.h"
#include "ATen/ops/zeros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/wording.h"
#include "engine/models/user/ragged_lists.h"
#include "engine/torch/torch_step.h"

namespace muster {
namespace {

at::ScalarType TypeNamed(const std::string& name) {
  for (const at::ScalarType type : {at::kFloat, at::kLong, at::kInt, at::kByte, at::kBool}) {
    if (TypeName(type) == name) return type;
  }
  Refuse("this version lacks the dtype ", Quoted(name));
}

// Returns a text such as "float32 [batch, 3, 8]".
std::string DescribeTensorType(at::ScalarType type, const std::vector<int64_t>& sizes) {
  std::string text = TypeName(type) + " [batch";
  for (const int64_t size : sizes)
    absl::StrAppend(&text, ", ", size < 0 ? "any" : absl::StrCat(size));
  return text + "]";
}

template <typename T>
const T* RowsOf(const Batch& batch, std::string_view array, int width, Range rows) {
  const absl::StatusOr<const T*> values = batch.Find<T>(array, width);
  if (!values.ok()) Refuse(values.status().message());
  return *values + rows.begin * width;
}

// Whether a column has no name of its own, but only its place, as in "c2".
bool IsUnnamed(std::string_view column) {
  return column.empty() || (column.size() > 1 && column.front() == 'c' &&
                            std::ranges::all_of(column.substr(1), absl::ascii_isdigit));
}

}  // namespace

UserInputs::UserInputs(const UserConfig& model, std::vector<Program::Argument> arguments,
                       at::Device device)
    : model_(model),
      shape_(model.schema.Shape()),
      arguments_(std::move(arguments)),
      device_(device) {
  ListInputs();
  MatchArguments();
  for (Input& input : inputs_) CheckArgument(input);
}

void UserInputs::ListInputs() {
  const Schema& schema = model_.schema;
  int place = 0;
  int lists = 0;
  for (const Feature& feature : schema.features) {
    if (feature.tensor()) {
      inputs_.push_back(
          {feature.column, model_.shapes.at(inputs_.size()), TypeNamed(feature.dtype), place});
      if (const size_t index = inputs_.size() - 1; index < model_.arguments.size()) {
        inputs_.back().wanted = model_.arguments[index];
      }
      inputs_.back().image = feature.image();
      if (feature.ragged()) {
        inputs_.back().offset = lists++;
        inputs_.back().pad = model_.pads.at(inputs_.size() - 1);
      } else if (!feature.image()) {
        place += feature.width;
      }
    } else if (feature.categorical()) {
      for (int slot = 0; slot < feature.slots(); ++slot) slot_places_.push_back(place++);
    } else {
      number_places_.push_back(place++);
    }
  }
  if (inputs_.empty()) inputs_.push_back({.sizes = {place}});
  if (!model_.returns_loss || !model_.has_target() || arguments_.size() <= inputs_.size()) return;
  const Feature& target = schema.has_target() ? schema.target : schema.targets.front();
  inputs_.push_back({.column = target.column,
                     .sizes = model_.target_shape,
                     .type = target.categorical() || model_.indexes() ? at::kLong : at::kFloat,
                     .target = true});
}

// Returns which of the `free` arguments takes the target. An optional one among several may be
// anything, such as a mask, so it must have a target's usual name.
size_t UserInputs::ArgumentOfTarget(const std::vector<size_t>& free) const {
  static constexpr std::array<std::string_view, 5> kNames = {"labels", "label", "targets", "target",
                                                             "y"};
  if (!model_.named_io || free.size() == 1 || arguments_[free.front()].required)
    return free.front();
  const auto named = std::ranges::find_if(
      free, [&](size_t each) { return std::ranges::count(kNames, arguments_[each].name) > 0; });
  if (named != free.end()) return *named;
  Refuse("data.target: the model has several arguments that may take the target. Give the column ",
         "the name of its argument, or list it in model.inputs with its argument.");
}

// A column goes to the argument of its name. The columns that match no name go in order.
void UserInputs::MatchArguments() {
  const std::vector<Program::Argument>& arguments = arguments_;
  std::vector<size_t> free(arguments.size());
  std::iota(free.begin(), free.end(), 0);
  const Input* matched = nullptr;
  bool fits = inputs_.size() <= arguments.size();
  for (Input& input : inputs_) {
    const std::string& name = input.wanted.empty() ? input.column : input.wanted;
    input.argument =
        std::ranges::find(arguments, name, &Program::Argument::name) - arguments.begin();
    if (input.argument == arguments.size() && input.wanted.empty()) continue;
    fits &= std::erase(free, input.argument) == 1;
    if (!input.target && input.wanted.empty()) matched = &input;
  }
  for (Input& input : inputs_) {
    if (input.argument < arguments.size() || free.empty() || !input.wanted.empty()) continue;
    if (model_.named_io && matched != nullptr && !input.target && !IsUnnamed(input.column)) {
      Refuse("model.inputs: column ", Quoted(matched->column),
             " goes to the argument of its name, ", "but the model has none named ",
             Quoted(input.column), ". Remove that column, or say ",
             "where it goes, as in {column: ", input.column,
             ", argument: ", arguments[free.front()].name, "}.");
    }
    input.argument = input.target ? ArgumentOfTarget(free) : free.front();
    std::erase(free, input.argument);
  }
  std::vector<std::string> names;
  for (const Program::Argument& argument : arguments) {
    fits &= !argument.required || std::ranges::count(inputs_, names.size(), &Input::argument) > 0;
    names.push_back(argument.name);
  }
  if (fits) return;
  Refuse("model.inputs: the model takes (", absl::StrJoin(names, ", "), "), but the job gives it ",
         Describe());
}

void UserInputs::CheckArgument(Input& input) const {
  const Program::Argument& argument = arguments_[input.argument];
  if (!argument.type || !argument.sizes) return;
  if (input.target) {
    input.type = *argument.type;
    if (input.sizes.empty() && *argument.sizes == std::vector<int64_t>{1}) input.sizes = {1};
  }
  const auto fits = [](int64_t taken, int64_t given) { return taken < 0 || taken == given; };
  if (input.type == *argument.type && std::ranges::equal(*argument.sizes, input.sizes, fits))
    return;
  Refuse(
      "model.inputs: the model takes ", argument.name, " as ",
      DescribeTensorType(*argument.type, *argument.sizes), ", but the job gives it ",
      Describe(input), ". ",
      input.column.empty()
          ? "Choose the columns with data.features, or a list's shape and dtype with model.inputs."
          : absl::StrCat("Set its shape and dtype",
                         input.pad ? ", or export the model with a dynamic length." : "."));
}

std::string UserInputs::Describe(const Input& input) const {
  const std::string typed = DescribeTensorType(input.type, input.sizes);
  if (!input.column.empty()) return absl::StrCat("column ", Quoted(input.column), " as ", typed);
  if (slot_places_.empty()) return "the features as " + typed;
  return absl::StrCat("the features as ", typed, " (", Count(shape_.numbers, "number"), ", and ",
                      shape_.one_hot_slots, " one-hot values for ",
                      Count(shape_.one_hot_columns, "column"), ")");
}

at::Tensor UserInputs::FeatureVector(const Batch& batch, Range rows) const {
  const int width = shape_.inputs();
  const auto* numbers = RowsOf<float>(batch, kNumbersArray, shape_.numbers, rows);
  const auto* slots = RowsOf<int32_t>(batch, kCategoriesArray, shape_.one_hot_columns, rows);
  at::Tensor vectors = at::zeros({rows.size(), width});
  auto* out = vectors.data_ptr<float>();
  for (int64_t row = 0; row < rows.size(); ++row, out += width) {
    for (const int place : number_places_) out[place] = *numbers++;
    for (int column = 0; column < shape_.one_hot_columns; ++column) {
      if (const int32_t slot = *slots++; slot >= 0) out[slot_places_[slot]] = 1;
    }
  }
  return vectors;
}

at::Tensor UserInputs::ValuesOf(const Input& input, const Batch& batch, Range rows) const {
  if (input.target) {
    const at::Tensor target = TargetAsGiven(batch, rows);
    return target.dim() > std::ssize(input.sizes) ? target : target.unsqueeze(1);
  }
  if (input.pad) return PadLists(batch, rows, input.offset, input.sizes, *input.pad);
  std::vector<int64_t> sizes = input.sizes;
  const int64_t width = c10::multiply_integers(sizes);
  sizes.insert(sizes.begin(), rows.size());
  at::Tensor values;
  if (input.image) {
    values = Borrow(RowsOf<float>(batch, ImageArray(input.column), static_cast<int>(width), rows),
                    sizes);
  } else if (!slot_places_.empty()) {
    values = FeatureVector(batch, rows);
  } else {
    values = at::from_blob(
        const_cast<float*>(RowsOf<float>(batch, kNumbersArray, shape_.numbers, rows)) +
            input.offset,
        {rows.size(), width}, {shape_.numbers, 1});
  }
  return values.sizes() == sizes ? values : values.view(sizes);
}

at::Tensor UserInputs::CopyOf(Input& input, const at::Tensor& values) const {
  if (!input.image || !device_.is_cpu()) {
    return values.to(device_, input.type, /*non_blocking=*/false, /*copy=*/true,
                     at::MemoryFormat::Contiguous);
  }
  // A batch of images is too large for the allocator to keep, and new pages are slow.
  at::Tensor& spare = input.spare;
  if (!spare.defined() || spare.size(0) < values.size(0) || spare.storage().use_count() > 1)
    spare = at::empty(values.sizes());
  std::memcpy(spare.data_ptr(), values.const_data_ptr(), values.nbytes());
  return spare.narrow(0, 0, values.size(0)).detach();
}

std::vector<at::Tensor> UserInputs::Arguments(const Batch& batch, Range rows) {
  std::vector<at::Tensor> arguments(arguments_.size());
  for (Input& input : inputs_)
    arguments[input.argument] = CopyOf(input, ValuesOf(input, batch, rows));
  return arguments;
}

at::Tensor UserInputs::Target(const Batch& batch, Range rows) const {
  if (!model_.has_target()) return ValuesOf(inputs_.front(), batch, rows);
  std::vector<int64_t> sizes = model_.target_shape;
  if (const auto side = std::ranges::find(sizes, -1); side != sizes.end()) {
    const int list = shape_.ragged_lists - 1;

    if (!model_.predicts) return PadLists(batch, rows, list, sizes, model_.padding());
    // A model that returns its loss needs some target. That is usually as long as its last input,
    // which is its decoder's if it has one.
    const Input& last = *std::ranges::max_element(inputs_, {}, [](const Input& input) {
      return std::pair(input.pad.has_value(), input.argument);
    });
    const int64_t axis = 1 + (std::ranges::find(last.sizes, -1) - last.sizes.begin());
    *side = last.pad ? ValuesOf(last, batch, rows).size(axis) : 1;
    sizes.insert(sizes.begin(), rows.size());
    return at::zeros(sizes);
  }
  sizes.insert(sizes.begin(), rows.size());
  return Borrow(RowsOf<float>(batch, kTargetArray, shape_.targets, rows), sizes);
}

at::Tensor UserInputs::TargetAsGiven(const Batch& batch, Range rows) const {
  at::Tensor target = Target(batch, rows);
  if (!model_.schema.target.by_value) return target;
  const std::vector<std::string>& classes = model_.schema.target.categories;
  if (labels_.empty()) {
    for (const std::string& name : classes) labels_.push_back(CategoryNumber(name).value_or(0));
  }
  return Borrow(labels_.data(), {std::ssize(labels_)}).index_select(0, target.to(at::kLong));
}

std::string UserInputs::Describe() const {
  return absl::StrJoin(inputs_, " and ",
                       [this](std::string* out, const Input& input) { *out += Describe(input); });
}

}  // namespace muster
