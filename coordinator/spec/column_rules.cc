#include "coordinator/spec/column_rules.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/base/wording.h"
#include "core/wire/messages.h"
#include "core/wire/segments.h"
#include "core/wire/series.h"

namespace muster {
namespace {

using Names = absl::flat_hash_set<std::string>;
using Roles = std::vector<std::pair<std::string_view, std::string>>;

// The keys that give a column a special role, each with its column.
Roles RolesOf(const v1::DataSpec& data) {
  Roles roles;
  for (const std::string& column : TargetColumns(data)) roles.emplace_back("data.target", column);
  if (data.has_weight()) roles.emplace_back("data.weight", data.weight());
  if (data.validation().has_by()) roles.emplace_back("data.validation.by", data.validation().by());
  if (data.test().has_by()) roles.emplace_back("data.test.by", data.test().by());
  return roles;
}

absl::Status CheckNames(const v1::DataSpec& data, std::span<const std::string> columns) {
  const Names known(columns.begin(), columns.end());
  const auto check = [&](std::string_view key, const auto& names) -> absl::Status {
    Names seen;
    for (const std::string& name : names) {
      if (!known.contains(name)) return Invalid(key, ": ", NoSuchColumn(name, columns));
      if (!seen.insert(name).second) return Invalid(key, ": lists \"", name, "\" twice");
    }
    return absl::OkStatus();
  };
  for (const auto& [key, name] : RolesOf(data)) {
    MUSTER_RETURN_IF_ERROR(check(key, std::span(&name, 1)));
  }
  MUSTER_RETURN_IF_ERROR(check("data.features", data.features()));
  MUSTER_RETURN_IF_ERROR(check("data.ignore", data.ignore()));
  return check("data.categorical", data.categorical());
}

}  // namespace

bool IsIndexColumn(const v1::DataSpec& data, std::string_view name) {
  // "Unnamed: 0" is an index that pandas has read back from its own CSV file.
  return name.starts_with("__index_level_") || name == "Unnamed: 0" ||
         name.starts_with("Unnamed: 0.") ||
         std::ranges::count(data.train().reading().index_columns(), name) > 0;
}

absl::StatusOr<std::vector<std::string>> SelectFeatures(const v1::DataSpec& data,
                                                        std::span<const std::string> columns) {
  MUSTER_RETURN_IF_ERROR(CheckNames(data, columns));
  Names others(data.ignore().begin(), data.ignore().end());
  const std::vector<std::string> targets = TargetColumns(data);
  for (const std::string& target : targets) {
    if (others.contains(target)) return Invalid("data.ignore: holds the target, \"", target, "\"");
    if (data.has_weight() && data.weight() == target)
      return Invalid("data.weight: is the target, \"", target, "\"");
    if (std::ranges::count(data.features(), target) > 0)
      return Invalid("data.features: holds the target, \"", target, "\"");
  }
  for (const auto& [key, name] : RolesOf(data)) others.insert(name);
  others.emplace(kOffsetColumn);
  others.emplace(kBatchColumn);

  std::vector<std::string> features(data.features().begin(), data.features().end());
  if (features.empty()) {
    std::ranges::copy_if(columns, std::back_inserter(features), [&](const std::string& name) {
      return !others.contains(name) &&
             (!IsIndexColumn(data, name) || std::ranges::count(data.categorical(), name) > 0);
    });
  }
  const Names selected(features.begin(), features.end());

  if (features.empty())
    return Invalid("data.train: has no column to learn from besides the target");
  for (const std::string& name : data.categorical()) {
    if (selected.contains(name)) continue;
    return Invalid(
        "data.categorical: \"", name, "\" is not a feature",
        name == data.target() ? "; to predict classes, set data.task: classification" : "");
  }
  return features;
}

}  // namespace muster
