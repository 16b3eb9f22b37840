#include "coordinator/table/folds.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include <absl/time/time.h>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/wire/search.h"

namespace muster {
namespace {

// More held-out rows than this would only take time from training.
constexpr double kMostHeldOutRows = 20'000;
// `model: auto` rotates its split until it has scored about this many rows.
constexpr double kEnoughScoredRows = 3000;
constexpr int kMostAutoFolds = 8;

// Returns the time after which the latest `fraction` of the rows lie.
absl::StatusOr<std::string> TimeBeforeLatest(const Holdout& holdout, const std::string& column,
                                             double fraction) {
  StoredDataset& dataset = holdout.dataset;
  const size_t place = dataset.ColumnIndex(column);
  std::vector<double> times;
  const auto stride = static_cast<uint64_t>(1 + holdout.rest.size() / 1'000'000);
  MUSTER_RETURN_IF_ERROR(
      dataset.ForEachBlock(holdout.rest, dataset.Only(column), [&](const Block& block, auto ids) {
        for (const uint64_t id : ids) {
          if (Mix(id) % stride == 0)
            times.push_back(block.columns[place].numbers[id - block.rows.begin]);
        }
        return absl::OkStatus();
      }));
  std::ranges::sort(times);
  const auto kept = static_cast<size_t>((1 - fraction) * static_cast<double>(times.size() - 1));
  const auto latest = std::ranges::lower_bound(times, times.back());
  if (latest == times.begin()) {
    return Invalid("data.validation: is required, since the rows before data.test all have one ",
                   "value of \"", column, "\"");
  }
  const double time = std::min(times[kept], *std::prev(latest));
  if (dataset.columns()[place].type != ColumnType::kTime) return CategoryName(time);
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::UnixEpoch() + absl::Seconds(time),
                          absl::UTCTimeZone());
}

}  // namespace

absl::Status FitHoldout(const Holdout& holdout, v1::JobPlan& plan) {
  v1::SearchSpec& search = *plan.mutable_spec()->mutable_search();
  v1::DataPart& validation = *plan.mutable_spec()->mutable_data()->mutable_validation();
  const auto rows = static_cast<double>(holdout.rest.size());
  const auto all_rows = static_cast<double>(holdout.all_rows);
  if (!plan.base().data().has_validation() && search.folds() <= 1) {
    validation.set_fraction(
        Rounded(std::min(validation.fraction() * rows, kMostHeldOutRows) / all_rows));
  }
  if (!plan.base().data().has_validation() && holdout.data.test().has_after()) {
    if (search.folds() > 1)
      return Invalid("search.folds: the test is the latest rows, so the validation must be too");
    MUSTER_ASSIGN_OR_RETURN(
        *validation.mutable_after(),
        TimeBeforeLatest(holdout, validation.by(), validation.fraction() * all_rows / rows));
    validation.clear_fraction();
  }
  if (!search.has_folds() && IsAuto(plan.spec()) && search.ensemble() &&
      validation.has_fraction()) {
    const double folds = std::round(kEnoughScoredRows / (validation.fraction() * all_rows));
    search.set_folds(static_cast<int>(std::clamp<double>(folds, 1, kMostAutoFolds)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Selection>> TakeFolds(const Holdout& holdout, int folds,
                                                 uint64_t random_key) {
  const v1::DataPart& part = holdout.data.validation();
  Selection rest = holdout.rest;
  std::vector<std::string> repeats;  // The first fold's notices stand for all.
  std::vector<Selection> taken;
  for (int fold = 0; fold < folds; ++fold) {
    const Holdout others{holdout.data,
                         holdout.target,
                         holdout.dataset,
                         rest,
                         fold == 0 ? holdout.notices : repeats,
                         holdout.all_rows};
    absl::StatusOr<Selection> rows = others.Take("data.validation", part, Draw(random_key, fold));
    if (rows.ok()) {
      taken.push_back(*std::move(rows));
      continue;
    }
    if (fold == 0 || !absl::IsInvalidArgument(rows.status())) return rows.status();
    // Too little is left to divide again. A few rows alone could not judge a network.
    if (2 * rest.size() >= taken.front().size()) taken.push_back(std::move(rest));
    break;
  }
  return taken;
}

}  // namespace muster
