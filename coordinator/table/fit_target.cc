#include "coordinator/table/fit_target.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "coordinator/table/vocabulary.h"
#include "core/base/limits.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// Whole numbers with no more distinct values than this may as well be classes.
constexpr size_t kFewValues = 32;

absl::StatusOr<bool> IsClassification(const Feature& target, const Vocabulary& values,
                                      const v1::DataSpec& data) {
  if (target.type == ColumnType::kText && data.task() == "regression") {
    return Invalid("data.target: column \"", data.target(), "\" holds text, such as ",
                   Quoted(values.Sorted().front()), ", but regression needs numbers");
  }
  if (data.has_task()) return data.task() == "classification";
  if (target.type != ColumnType::kNumber) return target.type == ColumnType::kText;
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

// A label's canonical spelling. In a column of numbers, 1.0 and 1 are one label, and sources give
// booleans in lower case.
std::string CanonicalLabel(const Feature& target, const std::string& name) {
  const std::optional<double> number = CategoryNumber(name);
  return number && target.type != ColumnType::kText ? CategoryName(*number)
                                                    : WithPlainSpaces(PlainBoolean(name));
}

absl::StatusOr<std::vector<std::string>> ListedClasses(const v1::DataSpec& data,
                                                       const Feature& target) {
  std::vector<std::string> classes;
  absl::flat_hash_set<std::string> seen;
  for (const std::string& name : data.classes()) {
    if (target.type != ColumnType::kText && data.labels().empty() && !CategoryNumber(name)) {
      return Invalid("data.classes: \"", name, "\" is not a number, as the target's labels are");
    }
    classes.push_back(CanonicalLabel(target, name));
    if (!seen.insert(classes.back()).second) {
      return Invalid("data.classes: lists \"", classes.back(), "\" twice");
    }
  }
  return classes;
}

std::vector<std::string> FoundClasses(const v1::DataSpec& data, const Feature& target,
                                      const Vocabulary& values) {
  std::vector<std::string> classes = values.Sorted();
  if (data.labels().empty()) return classes;
  std::map<std::string, std::string> renames;
  for (const auto& [label, name] : data.labels()) renames[CanonicalLabel(target, label)] = name;
  for (std::string& name : classes) {
    if (const auto found = renames.find(name); found != renames.end()) {
      name = CanonicalLabel(target, found->second);
    }
  }
  SortCategories(target.type, classes);
  classes.erase(std::ranges::unique(classes).begin(), classes.end());
  return classes;
}

absl::Status NameClassWeights(const Feature& target, v1::DataSpec& data) {
  const std::map<std::string, double> given(data.class_weights().begin(),
                                            data.class_weights().end());
  data.clear_class_weights();
  for (const auto& [label, weight] : given) {
    const std::string name = CanonicalLabel(target, label);
    if (std::ranges::count(target.categories, name) == 0) {
      return Invalid("data.class_weights: there is no class \"", label, "\"",
                     Suggest(label, target.categories));
    }
    (*data.mutable_class_weights())[name] = weight;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Feature> FindTarget(const v1::DataSpec& data, StoredDataset& dataset,
                                   const Selection& rows) {
  if (!data.has_target()) return Feature{.type = ColumnType::kNone};
  const size_t place = dataset.ColumnIndex(data.target());
  Vocabulary values(kMaxClasses);
  MUSTER_RETURN_IF_ERROR(
      dataset.ForEachBlock(rows, dataset.Only(data.target()), [&](const Block& block, auto ids) {
        values.Add(block, place, ids);
        return absl::OkStatus();
      }));
  Feature target{.column = data.target(), .type = dataset.columns()[place].type};
  MUSTER_ASSIGN_OR_RETURN(const bool classification, IsClassification(target, values, data));
  if (!classification) return target;

  const std::string subject = absl::StrCat("data.target: column \"", data.target(), "\"");
  MUSTER_ASSIGN_OR_RETURN(target.categories, ListedClasses(data, target));
  if (values.overflowed() || target.categories.size() > kMaxClasses) {
    return Invalid(subject, " has over ", kMaxClasses, " classes");
  }
  if (target.categories.empty()) target.categories = FoundClasses(data, target, values);
  if (target.categories.size() == 1) {
    return Invalid(subject, " has the one class \"", target.categories.front(),
                   "\", and classification needs at least two");
  }
  return target;
}

absl::Status ForEachTarget(const v1::DataSpec& data, const Feature& target, StoredDataset& dataset,
                           const Selection& rows,
                           const std::function<void(const EncodedRows&)>& visit) {
  const Schema schema{.target = target};
  const Supervision supervision{.labels = {data.labels().begin(), data.labels().end()},
                                .weight = data.weight()};
  const auto encoder = FeatureEncoder::Create(schema, supervision, dataset.columns());
  MUSTER_RETURN_IF_ERROR(At("data.train", encoder.status()));
  EncodedRows encoded;
  return dataset.ForEachBlock(rows, encoder->used(), [&](const Block& block, auto ids) {
    MUSTER_RETURN_IF_ERROR(At("data.train", encoder->Encode(block, ids, encoded)));
    visit(encoded);
    return absl::OkStatus();
  });
}

absl::Status ResolveClassWeights(const Feature& target, StoredDataset& dataset,
                                 const Selection& train, v1::DataSpec& data) {
  const size_t classes = std::max<size_t>(1, target.categories.size());
  std::vector<int64_t> counts(classes);
  std::vector<double> weights(classes);
  MUSTER_RETURN_IF_ERROR(ForEachTarget(data, target, dataset, train, [&](const EncodedRows& rows) {
    for (size_t row = 0; row < rows.ids.size(); ++row) {
      const size_t index = target.categorical() ? static_cast<size_t>(rows.targets[row]) : 0;
      ++counts[index];
      weights[index] += rows.weights.empty() ? 1 : rows.weights[row];
    }
  }));
  const double total = std::reduce(weights.begin(), weights.end());
  if (total == 0) return Invalid("data.weight: every training row has the weight 0");
  const bool balance = data.balance_classes();
  data.clear_balance_classes();
  if (!target.categorical()) return absl::OkStatus();
  MUSTER_RETURN_IF_ERROR(NameClassWeights(target, data));

  const auto present = std::ranges::count_if(weights, [](double weight) { return weight > 0; });
  double weighted = 0;
  for (size_t index = 0; const std::string& name : target.categories) {
    if (counts[index] == 0 && data.classes().empty()) {
      return Invalid("data.target: the label ", Quoted(name),
                     " is only in held-out rows, so training would never see it. Hold out other "
                     "rows, or to allow it, list the classes in data.classes.");
    }
    if (balance && weights[index] > 0) {
      (*data.mutable_class_weights())[name] =
          std::min(kMaxWeight, total / (static_cast<double>(present) * weights[index]));
    }
    weighted += weights[index++] *
                (data.class_weights().contains(name) ? data.class_weights().at(name) : 1);
  }
  return weighted > 0 ? absl::OkStatus()
                      : Invalid("data.class_weights: gives every training row the weight 0");
}

}  // namespace muster
