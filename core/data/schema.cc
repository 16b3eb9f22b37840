#include "core/data/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace muster {

InputShape Schema::Shape() const {
  InputShape shape;
  for (const Feature& feature : features) {
    if (feature.ragged()) {
      ++shape.ragged_lists;
    } else if (feature.image()) {
      ++shape.images;
    } else if (feature.tensor()) {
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
  if (!targets.empty() && targets.front().ragged()) {
    ++shape.ragged_lists;
  } else if (!targets.empty()) {
    shape.targets = 0;
    for (const Feature& part : targets) shape.targets += part.width;
  }
  return shape;
}

std::vector<const Feature*> Schema::TargetScalers() const {
  if (targets.empty()) return {&target};
  std::vector<const Feature*> scalers;
  for (const Feature& part : targets) scalers.insert(scalers.end(), part.width, &part);
  return scalers;
}

const TensorType* FindTensorType(std::string_view name) {
  const auto* found = std::ranges::find(kTensorTypes, name, &TensorType::name);
  return found == kTensorTypes.end() ? nullptr : found;
}

void FitScaler(const Moments& moments, std::string_view scale, Feature& feature) {
  feature.fill = moments.mean;
  feature.flag_missing = moments.missing > 0;
  if (scale == "none") return;
  const bool standard = scale != "minmax" || moments.count == 0;
  const double spread = standard ? moments.Deviation() : moments.most - moments.least;
  feature.center = standard ? moments.mean : moments.least;
  feature.scale = moments.most > moments.least && std::isnormal(spread) ? spread : 0;
}

void FitRobustly(const Moments& moments, std::vector<double> sample, Feature& feature) {
  constexpr double kClip = 3;
  FitScaler(moments, "standard", feature);
  std::erase_if(sample, [](double value) { return !FitsFloat(value); });
  if (sample.empty() || feature.scale == 0) return;
  std::ranges::sort(sample);
  const auto quantile = [&sample](double level) {
    const double place = level * static_cast<double>(sample.size() - 1);
    const auto below = static_cast<size_t>(place);
    return std::lerp(sample[below], sample[std::min(below + 1, sample.size() - 1)],
                     place - std::floor(place));
  };
  feature.clip = kClip;
  feature.fill = feature.center = quantile(0.5);
  feature.scale = quantile(0.75) - quantile(0.25);
  // An interquartile range that is only rounding noise counts as zero.
  if (feature.scale > 1e-14 * std::abs(feature.center) && std::isnormal(feature.scale)) return;

  // Most values are equal. Scale by half the full range, unless an outlier has stretched it.
  feature.scale = (moments.most - moments.least) / 2;
  for (double& value : sample) value = std::abs(value - feature.center);
  std::erase_if(sample, [&](double away) { return away <= 1e-14 * std::abs(feature.center); });
  std::ranges::sort(sample);
  if (!sample.empty()) feature.scale = std::min(feature.scale, 10 * quantile(0.5));
}

std::optional<Feature> ScaleWithoutOutliers(const Feature& standard, std::vector<double> sample) {
  std::erase_if(sample, [](double value) { return !FitsFloat(value); });
  if (sample.empty()) return std::nullopt;
  std::ranges::sort(sample);
  const size_t tail = sample.size() / 100;
  const double range = sample[sample.size() - 1 - tail] - sample[tail];
  if (!std::isnormal(range) || standard.scale <= range) return std::nullopt;
  Feature feature = standard;
  feature.center = sample[sample.size() / 2];
  feature.scale = range / 4;  // About the deviation of the rest.
  return feature;
}

void FitKnots(std::span<const double> sample, Feature& feature) {
  constexpr float kNarrowestBin = 1e-5F;
  std::map<float, double> counts;
  for (const double value : sample) {
    if (FitsFloat(value)) ++counts[feature.Scaled(value)];
  }
  // The rows of a bin, once no value counts for more than that.
  double share = HUGE_VAL;
  for (int round = 0; round < 32; ++round) {
    double total = 0;
    for (const auto& [value, count] : counts) total += std::min(count, share);
    share = total / kMostBins;
  }
  feature.knots.clear();
  double filled = 0;
  for (const auto& [value, count] : counts) {
    filled += std::min(count, share);
    const bool last = value == counts.rbegin()->first;
    if (!feature.knots.empty()) {
      if (value - feature.knots.back() < kNarrowestBin) continue;
      if (!last && (filled < share || feature.knots.size() == kMostBins)) continue;
    }
    feature.knots.push_back(value);
    filled = std::max(0.0, filled - share);
  }
}

std::string WithPlainSpaces(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) {
    return std::string(absl::StripAsciiWhitespace(text));
  }
  // No-break, en, em, figure, thin, narrow and ideographic spaces, and two that have no width.
  const std::string plain = absl::StrReplaceAll(text, {{"\u00A0", " "},
                                                       {"\u2002", " "},
                                                       {"\u2003", " "},
                                                       {"\u2007", " "},
                                                       {"\u2009", " "},
                                                       {"\u202F", " "},
                                                       {"\u3000", " "},
                                                       {"\u200B", ""},
                                                       {"\uFEFF", ""}});
  return std::string(absl::StripAsciiWhitespace(plain));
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
