#include "coordinator/fit_schema.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "coordinator/spec_rules.h"
#include "core/wording.h"

namespace muster {
namespace {

constexpr size_t kMaxCategories = 10'000;
// Whole numbers with no more distinct values than this may as well be classes.
constexpr size_t kFewValues = 32;

// The spread of a column's numbers, by Welford's method.
struct Moments {
  int64_t count = 0;
  int64_t missing = 0;
  double mean = 0;
  double squares = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  void Add(double value) {
    if (std::isnan(value)) ++missing;
    // The encoder refuses such a value by its row, so it must not spoil the other rows first.
    if (!FitsFloat(value)) return;
    const double step = value - mean;
    mean += step / static_cast<double>(++count);
    squares += step * (value - mean);
    least = std::min(least, value);
    most = std::max(most, value);
  }
};

// A column's distinct values, up to one more than the limit.
class Vocabulary {
 public:
  void Add(const BlockColumn& column, size_t row) {
    if (size() > kMaxCategories || column.IsMissing(row)) return;
    if (column.is_text()) {
      words_.insert(column.words[column.codes[row]]);
    } else {
      numbers_.insert(column.numbers[row]);
    }
  }

  size_t size() const { return words_.size() + numbers_.size(); }

  template <typename Predicate>
  bool AllNumbers(Predicate predicate) const {
    return std::ranges::all_of(numbers_, predicate);
  }

  std::vector<std::string> Sorted() const {
    std::vector<std::string> names(words_.begin(), words_.end());
    std::ranges::sort(names);
    std::vector<double> numbers(numbers_.begin(), numbers_.end());
    std::ranges::sort(numbers);
    for (const double number : numbers) names.push_back(CategoryName(number));
    return names;
  }

 private:
  absl::flat_hash_set<std::string> words_;
  absl::flat_hash_set<double> numbers_;
};

// What one pass learns about a column.
struct Survey {
  Feature feature;
  int column = 0;
  bool categorical = false;
  Moments moments;
  Vocabulary vocabulary;

  Survey(const v1::Manifest& manifest, const std::string& name) {
    while (manifest.columns(column).name() != name) ++column;
    feature = {.column = name, .is_text = manifest.columns(column).type() == v1::COLUMN_TYPE_TEXT};
    categorical = feature.is_text;
  }

  void Add(const Block& block, std::span<const uint64_t> ids) {
    const BlockColumn& values = block.columns[column];
    for (const uint64_t id : ids) {
      if (categorical) {
        vocabulary.Add(values, id - block.rows.begin);
      } else {
        moments.Add(values.numbers[id - block.rows.begin]);
      }
    }
  }

  Feature Scaled(const std::string& scale) const {
    Feature scaled = feature;
    scaled.fill = moments.mean;
    scaled.flag_missing = moments.missing > 0;
    if (scale == "none" || moments.count == 0) return scaled;
    const bool standard = scale == "standard";
    scaled.center = standard ? moments.mean : moments.least;
    const double spread = standard ? std::sqrt(moments.squares / static_cast<double>(moments.count))
                                   : moments.most - moments.least;
    if (spread > 0) scaled.scale = spread;  // A constant column is only centered.
    return scaled;
  }
};

absl::StatusOr<Feature> FitFeature(const Survey& survey, const v1::DataSpec& data) {
  if (!survey.categorical) return survey.Scaled(data.scale());
  Feature feature = survey.feature;
  if (survey.vocabulary.size() == 0) {
    return Invalid("data.train: column \"", feature.column,
                   "\" has no value in any training row. Add it to data.ignore.");
  }
  if (survey.vocabulary.size() > kMaxCategories) {
    return Invalid("data.train: column \"", feature.column, "\" has over ", kMaxCategories,
                   " categories. If it is an id or free text, add it to data.ignore.");
  }
  feature.categories = survey.vocabulary.Sorted();
  return feature;
}

absl::StatusOr<bool> IsClassification(const Survey& target, const v1::DataSpec& data) {
  if (target.feature.is_text && data.task() == "regression") {
    return Invalid("data.target: column \"", data.target(), "\" holds text, such as \"",
                   target.vocabulary.Sorted().front(), "\", but regression needs numbers");
  }
  if (data.has_task()) return data.task() == "classification";
  if (target.feature.is_text) return true;
  const Vocabulary& values = target.vocabulary;
  if (values.AllNumbers([](double value) { return value == 0 || value == 1; })) return true;
  if (values.size() <= kFewValues &&
      values.AllNumbers([](double value) { return value == std::floor(value); })) {
    return Invalid("data.target: column \"", data.target(), "\" holds ",
                   Count(static_cast<int64_t>(values.size()), "distinct whole number"),
                   ", which may be classes or amounts. Set data.task to classification or "
                   "regression.");
  }
  return false;
}

absl::StatusOr<std::vector<std::string>> ListedClasses(const v1::DataSpec& data, bool is_text) {
  std::vector<std::string> classes;
  absl::flat_hash_set<std::string> seen;
  for (std::string name : data.classes()) {
    if (!is_text) {
      double number = 0;
      if (!absl::SimpleAtod(name, &number)) {
        return Invalid("data.classes: \"", name, "\" is not a number, as the target's labels are");
      }
      name = CategoryName(number);
    }
    if (!seen.insert(name).second) return Invalid("data.classes: lists \"", name, "\" twice");
    classes.push_back(name);
  }
  return classes;
}

absl::StatusOr<Feature> FitTarget(const Survey& target, const v1::DataSpec& data) {
  const std::string subject = absl::StrCat("data.target: column \"", data.target(), "\"");
  if (target.vocabulary.size() == 0) return Invalid(subject, " has no values");
  MUSTER_ASSIGN_OR_RETURN(const bool classification, IsClassification(target, data));
  if (!classification) return target.Scaled(data.scale());

  Feature feature = target.feature;
  MUSTER_ASSIGN_OR_RETURN(feature.categories, ListedClasses(data, feature.is_text));
  if (feature.categories.empty()) feature.categories = target.vocabulary.Sorted();
  if (feature.categories.size() > kMaxCategories) {
    return Invalid(subject, " has over ", kMaxCategories, " classes");
  }
  if (feature.categories.size() == 1) {
    return Invalid(subject, " has the one class \"", feature.categories.front(),
                   "\", and classification needs at least two");
  }
  return feature;
}

}  // namespace

absl::StatusOr<Schema> FitSchema(const v1::DataSpec& data, const FetchBlob& fetch,
                                 const v1::Manifest& manifest, const Split& train) {
  MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                          SelectFeatures(data, ColumnNames(manifest.columns())));
  std::vector<Survey> features;
  for (const std::string& name : names) {
    features.emplace_back(manifest, name).categorical |=
        std::ranges::count(data.categorical(), name) > 0;
  }
  Survey target(manifest, data.target());
  MUSTER_RETURN_IF_ERROR(
      ForEachBlock(fetch, manifest, train, [&](const Block& block, std::span<const uint64_t> ids) {
        for (Survey& feature : features) feature.Add(block, ids);
        target.Add(block, ids);
        for (int64_t row = 0; row < block.rows.size(); ++row) {
          target.vocabulary.Add(block.columns[target.column], row);
        }
        return absl::OkStatus();
      }));

  Schema schema;
  MUSTER_ASSIGN_OR_RETURN(schema.target, FitTarget(target, data));
  for (const Survey& survey : features) {
    MUSTER_ASSIGN_OR_RETURN(schema.features.emplace_back(), FitFeature(survey, data));
  }
  return schema;
}

}  // namespace muster
