#include "core/data/features.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "core/base/wording.h"

namespace muster {
namespace {

template <typename... Parts>
absl::Status BadCell(uint64_t id, const std::string& column, const Parts&... parts) {
  return Invalid("row ", id + 1, ", column \"", column, "\": ", parts...);
}

// Each source spells booleans its own way.
constexpr std::array<std::array<std::string_view, 3>, 2> kBooleans = {
    {{"false", "False", "FALSE"}, {"true", "True", "TRUE"}}};

absl::Status CheckType(const Feature& feature, const Column& column) {
  if (column.type == ColumnType::kNone) return absl::OkStatus();
  if (feature.categorical() && column.type != ColumnType::kList &&
      column.type != ColumnType::kImage)
    return absl::OkStatus();
  if (column.type != feature.type) {
    return Invalid("column \"", column.name, "\" must hold ", Contents(feature.type),
                   ", as it does in the training data, but holds ", Contents(column.type));
  }
  if (feature.ragged() || (column.width == feature.width && !column.ragged))
    return absl::OkStatus();
  return Invalid(
      "column \"", column.name, "\" holds lists of ",
      column.ragged ? "several lengths" : Count(column.width, "number"),
      ", but in the training data they have ", feature.width,
      feature.tensor() ? ". If any length will do, give it shape: [-1] in model.inputs." : "");
}

}  // namespace

absl::StatusOr<FeatureEncoder::Binding> FeatureEncoder::Bind(const Feature& feature,
                                                             std::span<const Column> columns,
                                                             const ColumnIndexes& places) {
  const auto found = places.find(feature.column);
  if (found == places.end()) {
    std::vector<std::string> names;
    for (const Column& column : columns) names.push_back(column.name);
    return Invalid(NoSuchColumn(feature.column, names));
  }
  MUSTER_RETURN_IF_ERROR(CheckType(feature, columns[found->second]));
  if (feature.tensor() && FindTensorType(feature.dtype) == nullptr) {
    return Invalid("this version lacks the dtype ", Quoted(feature.dtype));
  }
  used_[found->second] = true;
  Binding binding{.feature = &feature, .column = found->second, .first_id = first_id_};
  for (int32_t index = 0; const std::string& name : feature.categories) {
    binding.index_of_word[name] = index;
    binding.index_of_word.emplace(WithPlainSpaces(name), index);
    if (const auto number = CategoryNumber(name)) binding.index_of_number.emplace(*number, index);
    for (const auto& spellings : kBooleans) {
      if (std::ranges::count(spellings, name) == 0) continue;
      for (const std::string_view other : spellings) binding.index_of_word.emplace(other, index);
    }
    ++index;
  }
  return binding;
}

void FeatureEncoder::Binding::Rename(const std::map<std::string, std::string>& labels) {
  const auto classes = index_of_word;  // A label is renamed once, so that two can swap.
  for (const auto& [label, name] : labels) {
    const auto found = classes.find(name);
    const int32_t index = found == classes.end() ? -1 : found->second;
    index_of_word[label] = index;
    for (const auto& spellings : kBooleans) {
      if (std::ranges::count(spellings, label) > 0) index_of_word[spellings.front()] = index;
    }
    if (const std::optional<double> number = CategoryNumber(label))
      index_of_number[*number] = index;
  }
}

absl::StatusOr<FeatureEncoder> FeatureEncoder::Create(const Schema& schema,
                                                      const Supervision& supervision,
                                                      std::span<const Column> columns) {
  FeatureEncoder encoder;
  encoder.shape_ = schema.Shape();
  encoder.first_id_ = supervision.first_id;
  encoder.used_.resize(columns.size());
  ColumnIndexes places;
  for (const Column& column : columns) places.emplace(column.name, places.size());
  for (const Feature& feature : schema.features) {
    MUSTER_ASSIGN_OR_RETURN(encoder.features_.emplace_back(),
                            encoder.Bind(feature, columns, places));
  }
  encoder.ragged_target_ = !schema.targets.empty() && schema.targets.front().ragged();
  if (!supervision.targets) return encoder;

  encoder.shares_ = supervision.shares;
  for (const Feature& part : schema.targets) {
    MUSTER_ASSIGN_OR_RETURN(encoder.targets_.emplace_back(), encoder.Bind(part, columns, places));
  }
  if (schema.has_target()) {
    MUSTER_ASSIGN_OR_RETURN(Binding target, encoder.Bind(schema.target, columns, places));
    target.Rename(supervision.labels);
    encoder.target_ = std::move(target);
    encoder.class_weights_ = supervision.class_weights;
  }
  if (const auto found = places.find(supervision.weight); found != places.end()) {
    const Column& column = columns[found->second];
    if (column.type != ColumnType::kNumber) {
      return Invalid("column \"", column.name, "\" gives the samples' weights, so it must hold ",
                     "numbers, but it holds ", Contents(column.type));
    }
    encoder.weight_name_ = column.name;
    encoder.weight_ = found->second;
    encoder.used_[found->second] = true;
  }
  return encoder;
}

// Returns the index of a word's category, or -1. The word may be another spelling of a category,
// such as " a" for "a", "007" for 7, or "true" for 1.
int32_t FeatureEncoder::Binding::IndexOf(const std::string& word) const {
  auto found = index_of_word.find(word);
  if (found == index_of_word.end()) found = index_of_word.find(WithPlainSpaces(word));
  if (found != index_of_word.end()) return found->second;
  constexpr size_t kExactDigits = 15;
  std::optional<double> value;
  if (word == "true" || word == "false") value = word == "true" ? 1 : 0;
  if (word.size() <= kExactDigits && std::ranges::all_of(word, absl::ascii_isdigit)) {
    value = CategoryNumber(word);
  }
  const auto number = value ? index_of_number.find(*value) : index_of_number.end();
  return number == index_of_number.end() ? -1 : number->second;
}

// Each row's index among the feature's slots, or -1.
std::vector<int32_t> FeatureEncoder::Binding::Categories(const Block& block,
                                                         std::span<const uint64_t> ids) const {
  const auto index_of = [this](double number) {
    const auto found = index_of_number.find(number);
    return found == index_of_number.end() ? -1 : found->second;
  };
  const BlockColumn& values = block.columns[column];
  std::vector<int32_t> index_of_code;
  index_of_code.reserve(values.words.size());
  for (const std::string& word : values.words) index_of_code.push_back(IndexOf(word));

  std::vector<int32_t> indexes(ids.size(), feature->flag_missing ? feature->slots() - 1 : -1);
  for (size_t i = 0; i < ids.size(); ++i) {
    const size_t row = ids[i] - block.rows.begin;
    if (values.IsMissing(row)) continue;
    indexes[i] =
        values.is_text() ? index_of_code[values.codes[row]] : index_of(values.numbers[row]);
  }
  return indexes;
}

FeatureEncoder::Values FeatureEncoder::Binding::Numbers(const Block& block) const {
  const std::vector<double>& numbers = block.columns[column].numbers;
  // A column without a type has one missing value in each row, whatever the feature's width.
  const size_t width = numbers.size() / block.rows.size();
  return {numbers.data() + std::min<size_t>(feature->element, width - 1), width,
          static_cast<uint64_t>(block.rows.begin)};
}

// Writes each row's scaled number to `out`, `stride` floats apart. If the feature flags missing
// values, each flag goes `flags` floats after its number.
absl::Status FeatureEncoder::Binding::Scale(const Block& block, std::span<const uint64_t> ids,
                                            float* out, size_t stride, size_t flags) const {
  const Values values = Numbers(block);
  const double factor = feature->factor();
  const double center = feature->center;
  const double fill = feature->fill;
  const bool flagged = feature->flag_missing;
  for (const uint64_t id : ids) {
    const double value = values[id];
    const bool missing = std::isnan(value);
    const double scaled = feature->Clipped(((missing ? fill : value) - center) * factor);
    if (!(FitsFloat(value) && FitsFloat(scaled)) && !missing) {
      return BadCell(first_id + id, feature->column, value, " is too large for float32",
                     FitsFloat(value) ? " once scaled" : "", ". Fix or remove the row.");
    }
    *out = static_cast<float>(scaled);
    if (flagged) out[flags] = missing ? 1 : 0;
    out += stride;
  }
  return absl::OkStatus();
}

absl::Status FeatureEncoder::Binding::CopyTensor(const Block& block, uint64_t id,
                                                 const TensorType& type, float* out) const {
  const auto refuse = [&](const auto&... parts) {
    return BadCell(first_id + id, feature->column, parts...);
  };
  const double factor = feature->factor();
  for (const double value :
       block.columns[column].NumbersOf(id - block.rows.begin, block.rows.size())) {
    const double scaled = feature->Clipped((value - feature->center) * factor);
    if (std::isnan(value)) return refuse("a value is missing. Fix or remove the row.");
    if (!FitsFloat(value) || !FitsFloat(scaled)) return refuse(value, " is too large for float32");
    if (type.whole && (value != std::floor(value) || value < type.least || value > type.most)) {
      return refuse("the dtype ", type.name, " takes whole numbers from ", type.least, " to ",
                    type.most, ", not ", CategoryName(value));
    }
    *out++ = static_cast<float>(scaled);
  }
  return absl::OkStatus();
}

absl::Status FeatureEncoder::Binding::CopyTensors(const Block& block, std::span<const uint64_t> ids,
                                                  float* out, size_t stride) const {
  const TensorType& type = *FindTensorType(feature->dtype);
  for (size_t i = 0; i < ids.size(); ++i)
    MUSTER_RETURN_IF_ERROR(CopyTensor(block, ids[i], type, out + i * stride));
  return absl::OkStatus();
}

absl::Status FeatureEncoder::Binding::MakeItems(const Block& block, std::span<const uint64_t> ids,
                                                Item* out, size_t stride) const {
  const BlockColumn& values = block.columns[column];
  const TensorType& type = *FindTensorType(feature->dtype);
  std::vector<float> list;
  for (size_t i = 0; i < ids.size(); ++i) {
    const size_t row = ids[i] - block.rows.begin;
    if (feature->image()) {
      if (values.IsMissing(row))
        return BadCell(first_id + ids[i], feature->column,
                       "the image is missing. Fix or remove the row.");
      out[i * stride] = std::make_shared<std::string>(values.words[values.codes[row]]);
      continue;
    }
    list.resize(values.NumbersOf(row, block.rows.size()).size());
    MUSTER_RETURN_IF_ERROR(CopyTensor(block, ids[i], type, list.data()));
    if (list.size() % feature->ragged_unit != 0) {
      return BadCell(first_id + ids[i], feature->column, "its shape takes a multiple of ",
                     feature->ragged_unit, " values, not ", list.size());
    }
    const auto* bytes = reinterpret_cast<const char*>(list.data());
    out[i * stride] = std::make_shared<std::string>(bytes, bytes + list.size() * sizeof(float));
  }
  return absl::OkStatus();
}

absl::Status FeatureEncoder::EncodeTargets(const Block& block, std::span<const uint64_t> ids,
                                           std::vector<float>& out) const {
  out.assign(ids.size() * shape_.targets, 0);
  if (!target_) return absl::OkStatus();
  const Feature& target = *target_->feature;
  const BlockColumn& column = block.columns[target_->column];
  for (const uint64_t id : ids) {
    if (column.IsMissing(id - block.rows.begin)) {
      return BadCell(first_id_ + id, target.column, "the target is missing");
    }
  }
  if (!target.categorical()) return target_->Scale(block, ids, out.data(), 1, 0);

  const std::vector<int32_t> classes = target_->Categories(block, ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (classes[i] < 0) {
      const std::string label = CategoryAt(column, ids[i] - block.rows.begin);
      return BadCell(first_id_ + ids[i], target.column, "the label \"", label,
                     "\" is not one of the job's classes. Fix it, list all in data.classes, or "
                     "rename it in data.labels",
                     Suggest(label, target.categories));
    }
    out[i] = static_cast<float>(classes[i]);
  }
  return absl::OkStatus();
}

absl::Status FeatureEncoder::EncodeTensorTargets(const Block& block, std::span<const uint64_t> ids,
                                                 EncodedRows& out) const {
  if (ragged_target_) {
    Item* first = &out.items[shape_.ragged_lists - 1];
    if (!targets_.empty()) return targets_.front().MakeItems(block, ids, first, shape_.items());
    const Item empty = std::make_shared<std::string>();
    for (size_t i = 0; i < ids.size(); ++i) first[i * shape_.items()] = empty;
  }
  for (float* first = out.targets.data(); const Binding& part : targets_) {
    MUSTER_RETURN_IF_ERROR(part.CopyTensors(block, ids, first, shape_.targets));
    for (size_t i = 0; shares_ && i < ids.size(); ++i) {
      for (const float value : std::span(first + i * shape_.targets, part.feature->width)) {
        if (value >= 0 && value <= 1) continue;
        return BadCell(first_id_ + ids[i], part.feature->column,
                       "the loss bce takes targets from 0 to 1, not ", value);
      }
    }
    first += part.feature->width;
  }
  return absl::OkStatus();
}

absl::Status FeatureEncoder::EncodeWeights(const Block& block, EncodedRows& out) const {
  out.weights.clear();
  if (!weight_ && class_weights_.empty()) return absl::OkStatus();
  for (size_t i = 0; i < out.ids.size(); ++i) {
    double weight = weight_ ? block.columns[*weight_].numbers[out.ids[i] - block.rows.begin] : 1;
    if (!IsWeight(weight)) {
      return BadCell(first_id_ + out.ids[i], weight_name_, "a weight must be from 0 to ",
                     kMaxWeight, ", and this is ",
                     std::isnan(weight) ? "missing" : absl::StrCat(weight));
    }
    if (!class_weights_.empty()) weight *= class_weights_[static_cast<size_t>(out.targets[i])];
    out.weights.push_back(static_cast<float>(weight));
  }
  return absl::OkStatus();
}

absl::Status FeatureEncoder::Encode(const Block& block, std::span<const uint64_t> ids,
                                    EncodedRows& out) const {
  const size_t category_stride = shape_.categorical_columns();
  out.ids.assign(ids.begin(), ids.end());
  out.numbers.resize(ids.size() * shape_.numbers);
  out.categories.resize(ids.size() * category_stride);
  out.items.resize(ids.size() * shape_.items());
  std::array<int, 2> items = {0,
                              shape_.ragged_lists};  // The next place for a list, and for an image.
  size_t number = 0;
  size_t flag = features_.size() - category_stride;
  // For the one-hot columns and for the embedded ones, the next place in a row and the next slot.
  std::array<int32_t, 2> places = {0, shape_.one_hot_columns};
  std::array<int32_t, 2> slots = {0, 0};
  for (const Binding& binding : features_) {
    const Feature& feature = *binding.feature;
    if (feature.ragged() || feature.image()) {
      Item* first = &out.items[items.at(feature.image() ? 1 : 0)++];
      MUSTER_RETURN_IF_ERROR(binding.MakeItems(block, ids, first, shape_.items()));
      continue;
    }
    if (feature.tensor()) {
      MUSTER_RETURN_IF_ERROR(binding.CopyTensors(block, ids, &out.numbers[number], shape_.numbers));
      number += feature.width;
      continue;
    }
    if (!feature.categorical()) {
      MUSTER_RETURN_IF_ERROR(
          binding.Scale(block, ids, &out.numbers[number], shape_.numbers, flag - number));
      ++number;
      if (feature.flag_missing) ++flag;
      continue;
    }
    const size_t kind = feature.embedded ? 1 : 0;
    const std::vector<int32_t> indexes = binding.Categories(block, ids);
    for (size_t i = 0; i < ids.size(); ++i) {
      out.categories[i * category_stride + places.at(kind)] =
          indexes[i] < 0 ? -1 : slots.at(kind) + indexes[i];
    }
    ++places.at(kind);
    slots.at(kind) += feature.slots();
  }
  MUSTER_RETURN_IF_ERROR(EncodeTargets(block, ids, out.targets));
  MUSTER_RETURN_IF_ERROR(EncodeTensorTargets(block, ids, out));
  MUSTER_RETURN_IF_ERROR(EncodeWeights(block, out));
  for (uint64_t& id : out.ids) id += first_id_;
  return absl::OkStatus();
}

void FeatureEncoder::ForEachUnseen(const Block& block, std::span<const uint64_t> ids,
                                   const Unseen& visit) const {
  for (const Binding& binding : features_) {
    const Feature& feature = *binding.feature;
    if (feature.tensor()) continue;  // Encode refuses its gaps.
    const BlockColumn& column = block.columns[binding.column];
    if (!feature.categorical()) {
      const Values values = binding.Numbers(block);
      for (size_t i = 0; !feature.flag_missing && i < ids.size(); ++i) {
        if (std::isnan(values[ids[i]])) visit(feature, std::nullopt);
      }
      continue;
    }
    const std::vector<int32_t> indexes = binding.Categories(block, ids);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (indexes[i] >= 0) continue;
      const size_t row = ids[i] - block.rows.begin;
      visit(feature, column.IsMissing(row) ? std::nullopt : std::optional(CategoryAt(column, row)));
    }
  }
}

}  // namespace muster
