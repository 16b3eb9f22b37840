#include "core/schema.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace muster {

InputShape Schema::Shape() const {
  InputShape shape;
  for (const Feature& feature : features) {
    if (feature.tensor()) {
      shape.numbers += feature.width;
    } else if (!feature.categorical()) {
      shape.numbers += feature.flag_missing ? 2 : 1;
    } else if (feature.embedded) {
      ++shape.embedded_columns;
      shape.embedded_slots += feature.slots();
    } else {
      ++shape.one_hot_columns;
      shape.one_hot_slots += feature.slots();
    }
  }
  return shape;
}

const TensorType* FindTensorType(std::string_view name) {
  const auto* found = std::ranges::find(kTensorTypes, name, &TensorType::name);
  return found == kTensorTypes.end() ? nullptr : found;
}

void FitNumbers(const Moments& moments, std::string_view scale, Feature& feature) {
  feature.fill = moments.mean;
  feature.flag_missing = moments.missing > 0;
  if (scale == "none") return;
  const bool standard = scale == "standard" || moments.count == 0;
  const double spread = standard ? moments.Deviation() : moments.most - moments.least;
  feature.center = standard ? moments.mean : moments.least;
  feature.scale = moments.most > moments.least && std::isnormal(spread) ? spread : 0;
}

std::string CategoryName(double value) {
  // Left to itself, to_chars would spell 100000 as 1e+05.
  if (std::abs(value) < 0x1p53 && value == std::floor(value)) {
    return absl::StrCat(static_cast<int64_t>(value));
  }
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::optional<double> CategoryNumber(std::string_view name) {
  double number = 0;
  if (!absl::SimpleAtod(name, &number) || std::isnan(number)) return std::nullopt;
  return number;
}

void SortCategories(ColumnType type, std::vector<std::string>& names) {
  std::ranges::sort(names, {}, [type](const std::string& name) {
    return std::pair(type == ColumnType::kText ? std::nullopt : CategoryNumber(name), name);
  });
}

std::string CategoryAt(const BlockColumn& column, size_t row) {
  return column.is_text() ? column.words[column.codes[row]] : CategoryName(column.numbers[row]);
}

}  // namespace muster
