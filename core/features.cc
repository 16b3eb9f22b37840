#include "core/features.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace muster {
namespace {

template <typename... Parts>
absl::Status BadCell(uint64_t id, const Feature& feature, const Parts&... parts) {
  return Invalid("row ", id + 1, ", column \"", feature.column, "\": ", parts...);
}

}  // namespace

int Schema::numbers() const {
  int count = 0;
  for (const Feature& feature : features) {
    if (!feature.categorical()) count += feature.flag_missing ? 2 : 1;
  }
  return count;
}

int Schema::categorical_columns() const {
  return static_cast<int>(std::ranges::count_if(features, &Feature::categorical));
}

int Schema::categories() const {
  size_t count = 0;
  for (const Feature& feature : features) count += feature.categories.size();
  return static_cast<int>(count);
}

std::string CategoryName(double value) {
  // Left to itself, to_chars would spell 100000 as 1e+05.
  if (std::abs(value) < 0x1p53 && value == std::floor(value)) {
    return absl::StrCat(static_cast<int64_t>(value));
  }
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

absl::StatusOr<FeatureEncoder::Binding> FeatureEncoder::Bind(const Feature& feature,
                                                             std::span<const std::string> columns) {
  const auto found = std::ranges::find(columns, feature.column);
  if (found == columns.end()) return Invalid("there is no column \"", feature.column, "\"");
  Binding binding{.feature = &feature, .column = static_cast<size_t>(found - columns.begin())};
  for (int32_t index = 0; const std::string& name : feature.categories) {
    if (feature.is_text) {
      binding.index_of_word[name] = index;
    } else if (double number = 0;
               std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc()) {
      binding.index_of_number[number] = index;
    }
    ++index;
  }
  return binding;
}

absl::StatusOr<FeatureEncoder> FeatureEncoder::Create(const Schema& schema,
                                                      std::span<const std::string> columns) {
  FeatureEncoder encoder;
  encoder.schema_ = &schema;
  for (const Feature& feature : schema.features) {
    MUSTER_ASSIGN_OR_RETURN(encoder.features_.emplace_back(), Bind(feature, columns));
  }
  MUSTER_ASSIGN_OR_RETURN(encoder.target_, Bind(schema.target, columns));
  return encoder;
}

absl::Status FeatureEncoder::Binding::CheckType(const Block& block) const {
  if (block.columns[column].is_text() == feature->is_text) return absl::OkStatus();
  return Invalid("column \"", feature->column, "\" must hold ",
                 feature->is_text ? "text" : "numbers", ", as it does in the training data");
}

// Each row's index among the feature's categories, or -1.
std::vector<int32_t> FeatureEncoder::Binding::Categories(const Block& block,
                                                         std::span<const uint64_t> ids) const {
  const auto find = [](const auto& index_of, const auto& value) {
    const auto found = index_of.find(value);
    return found == index_of.end() ? -1 : found->second;
  };
  const BlockColumn& values = block.columns[column];
  std::vector<int32_t> index_of_code;
  index_of_code.reserve(values.words.size());
  for (const std::string& word : values.words) index_of_code.push_back(find(index_of_word, word));

  std::vector<int32_t> indexes(ids.size(), -1);
  for (size_t i = 0; i < ids.size(); ++i) {
    const size_t row = ids[i] - block.rows.begin;
    if (values.IsMissing(row)) continue;
    indexes[i] = values.is_text() ? index_of_code[values.codes[row]]
                                  : find(index_of_number, values.numbers[row]);
  }
  return indexes;
}

absl::Status FeatureEncoder::Binding::Scale(const Block& block, std::span<const uint64_t> ids,
                                            float* out, size_t stride) const {
  const std::vector<double>& numbers = block.columns[column].numbers;
  for (size_t i = 0; i < ids.size(); ++i) {
    const double value = numbers[ids[i] - block.rows.begin];
    const double scaled =
        ((std::isnan(value) ? feature->fill : value) - feature->center) / feature->scale;
    if (!std::isnan(value) && !(FitsFloat(value) && FitsFloat(scaled))) {
      return BadCell(ids[i], *feature, value, " is too large for float32",
                     FitsFloat(value) ? " once scaled" : "", ". Fix or remove the row.");
    }
    out[i * stride] = static_cast<float>(scaled);
  }
  return absl::OkStatus();
}

absl::Status FeatureEncoder::EncodeTargets(const Block& block, std::span<const uint64_t> ids,
                                           std::vector<float>& out) const {
  MUSTER_RETURN_IF_ERROR(target_.CheckType(block));
  const Feature& target = schema_->target;
  const BlockColumn& column = block.columns[target_.column];
  for (const uint64_t id : ids) {
    if (column.IsMissing(id - block.rows.begin)) {
      return BadCell(id, target, "the target is missing. Fix or remove the row.");
    }
  }
  out.resize(ids.size());
  if (!target.categorical()) return target_.Scale(block, ids, out.data(), 1);

  const std::vector<int32_t> classes = target_.Categories(block, ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (classes[i] < 0) {
      const size_t row = ids[i] - block.rows.begin;
      return BadCell(
          ids[i], target, "the label \"",
          column.is_text() ? column.words[column.codes[row]] : CategoryName(column.numbers[row]),
          "\" is not one of the job's classes. Fix the label, or list all in data.classes.");
    }
    out[i] = static_cast<float>(classes[i]);
  }
  return absl::OkStatus();
}

absl::Status FeatureEncoder::Encode(const Block& block, std::span<const uint64_t> ids,
                                    EncodedRows& out) const {
  const size_t number_stride = schema_->numbers();
  const size_t category_stride = schema_->categorical_columns();
  out.ids.assign(ids.begin(), ids.end());
  out.numbers.resize(ids.size() * number_stride);
  out.categories.resize(ids.size() * category_stride);
  float* number = out.numbers.data();
  float* flag = number + (features_.size() - category_stride);
  int32_t* category = out.categories.data();

  int32_t run_start = 0;
  for (const Binding& binding : features_) {
    MUSTER_RETURN_IF_ERROR(binding.CheckType(block));
    if (binding.feature->categorical()) {
      const std::vector<int32_t> indexes = binding.Categories(block, ids);
      for (size_t i = 0; i < ids.size(); ++i) {
        category[i * category_stride] = indexes[i] < 0 ? -1 : run_start + indexes[i];
      }
      ++category;
      run_start += static_cast<int32_t>(binding.feature->categories.size());
      continue;
    }
    MUSTER_RETURN_IF_ERROR(binding.Scale(block, ids, number++, number_stride));
    if (!binding.feature->flag_missing) continue;
    for (size_t i = 0; i < ids.size(); ++i) {
      const bool missing = block.columns[binding.column].IsMissing(ids[i] - block.rows.begin);
      flag[i * number_stride] = missing ? 1 : 0;
    }
    ++flag;
  }
  return EncodeTargets(block, ids, out.targets);
}

}  // namespace muster
