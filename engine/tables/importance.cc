#include "engine/tables/importance.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/order/permutation.h"
#include "engine/tables/targets.h"

namespace muster {
namespace {

constexpr int64_t kChunkRows = 1024;

// Where a column is in a row of a batch's arrays.
struct ColumnPlaces {
  std::vector<int> numbers;
  std::vector<int> categories;
};

std::map<std::string, ColumnPlaces> PlacesOf(const Schema& schema) {
  const InputShape shape = schema.Shape();
  std::map<std::string, ColumnPlaces> columns;
  int number = 0;
  int flag = static_cast<int>(schema.features.size()) - shape.categorical_columns();
  int one_hot = 0;
  int embedded = shape.one_hot_columns;
  for (const Feature& feature : schema.features) {
    ColumnPlaces& places = columns[feature.column];
    if (feature.categorical()) {
      places.categories.push_back(feature.embedded ? embedded++ : one_hot++);
      continue;
    }
    places.numbers.push_back(number++);
    if (feature.flag_missing) places.numbers.push_back(flag++);
  }
  return columns;
}

// Exchanges some places in each row of an array between two batches.
template <typename T>
void SwapPlaces(std::string_view array, const std::vector<int>& places, Batch& a, Batch& b) {
  const int width = a.WidthOf(array);
  const std::span<T> first = a.Reserve<T>(array, width);
  const std::span<T> second = b.Reserve<T>(array, width);
  for (int64_t row = 0; row < a.rows(); ++row) {
    for (const int place : places)
      std::swap(first[row * width + place], second[row * width + place]);
  }
}

// Returns each row's chance to be drawn, over that in an even draw. Half the draws are even, and
// half are shared equally among the classes, so that a rare one is seen.
absl::StatusOr<std::vector<double>> ChancesOf(const TableNetwork& model, Samples& samples) {
  std::vector<double> chances(samples.size(), 1);
  HeldOutTargets all{model.loss(), model.schema().outputs()};
  if (all.loss != Loss::kCrossEntropy && (all.loss != Loss::kBce || all.width > 1)) return chances;
  Batch batch;
  for (int64_t first = 0; first < samples.size(); first += kChunkRows) {
    std::vector<int64_t> indexes(std::min(kChunkRows, samples.size() - first));
    std::iota(indexes.begin(), indexes.end(), first);
    MUSTER_RETURN_IF_ERROR(samples.Gather(indexes, batch));
    MUSTER_RETURN_IF_ERROR(all.Add(batch));
  }
  std::map<float, double> counts;
  for (const float label : all.values) ++counts[label];
  const double equal = static_cast<double>(chances.size()) / static_cast<double>(counts.size());
  for (size_t row = 0; row < chances.size(); ++row)
    chances[row] = (1 + equal / counts[all.values[row]]) / 2;
  return chances;
}

// Gathers `rows` rows by their chances, with weights that make up for those.
absl::Status DrawRows(const std::vector<double>& chances, int64_t rows, Samples& samples,
                      Batch& batch) {
  std::vector<double> ends(chances.size());
  std::partial_sum(chances.begin(), chances.end(), ends.begin());
  std::vector<int64_t> indexes(rows);
  for (int64_t row = 0; row < rows; ++row) {
    // A place at random within each of equal steps keeps a period in the table from showing.
    const double place = static_cast<double>(row) + 0.999 * UnitInterval(Mix(row));
    indexes[row] = std::ranges::upper_bound(ends, ends.back() * place / static_cast<double>(rows)) -
                   ends.begin();
  }
  MUSTER_RETURN_IF_ERROR(samples.Gather(indexes, batch));
  for (int64_t row = 0; row < rows; ++row)
    batch.weights[row] /= static_cast<float>(chances[indexes[row]]);
  return absl::OkStatus();
}

// Returns the weighted mean of `increases`, and the variance of that mean.
Importance MeanOf(const std::vector<double>& increases, const std::vector<float>& weights) {
  const double total = std::reduce(weights.begin(), weights.end(), 0.0);
  Importance mean{std::inner_product(increases.begin(), increases.end(), weights.begin(), 0.0) /
                  total};
  for (size_t row = 0; row < weights.size(); ++row)
    mean.variance += std::pow(weights[row] * (increases[row] - mean.increase) / total, 2);
  return mean;
}

}  // namespace

int64_t RowsForImportances(const Schema& schema, int64_t work_per_row, double trained,
                           double spare_work) {
  constexpr double kFewestRows = 200;
  constexpr double kMostRows = 4000;
  constexpr double kNegligibleWork = 2e9;
  // Even a small model takes some time for a row.
  const auto each = static_cast<double>(std::max<int64_t>(work_per_row, 2000));
  const auto passes = static_cast<double>(1 + PlacesOf(schema).size());
  const double wanted = std::max(trained / 40, spare_work / each) / passes;
  const bool affordable =
      wanted * 10 >= kFewestRows || kFewestRows * passes * each < kNegligibleWork;
  return affordable ? static_cast<int64_t>(std::clamp(wanted, kFewestRows, kMostRows)) : 0;
}

absl::Status AddImportances(const TableNetwork& model, Engine& engine, Samples& samples,
                            int64_t rows, double share, Importances& importances) {
  std::vector<int64_t> others(rows);
  const Permutation shuffle(rows, /*key=*/0);
  for (int64_t row = 0; row < rows; ++row) others[row] = shuffle(row) * samples.size() / rows;
  Batch shuffled;
  MUSTER_RETURN_IF_ERROR(samples.Gather(others, shuffled));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<double> chances, ChancesOf(model, samples));
  Batch batch;
  MUSTER_RETURN_IF_ERROR(DrawRows(chances, rows, samples, batch));
  HeldOutTargets targets{model.loss(), model.schema().outputs()};
  MUSTER_RETURN_IF_ERROR(targets.Add(batch));
  std::vector<float> outputs;
  MUSTER_RETURN_IF_ERROR(engine.Predict(batch, outputs));
  if (!std::isfinite(targets.LossOf(outputs))) return absl::OkStatus();  // Every weight may be 0.
  std::vector<double> losses(rows);
  for (int64_t row = 0; row < rows; ++row) losses[row] = targets.LossOfRow(outputs, row);
  // Drawing a row again tells little more.
  const double draws =
      std::max(1.0, static_cast<double>(rows) / static_cast<double>(samples.size()));
  std::vector<double> increases(rows);
  for (const auto& [column, places] : PlacesOf(model.schema())) {
    const auto swap = [&] {
      SwapPlaces<float>(kNumbersArray, places.numbers, batch, shuffled);
      SwapPlaces<int32_t>(kCategoriesArray, places.categories, batch, shuffled);
    };
    swap();
    MUSTER_RETURN_IF_ERROR(engine.Predict(batch, outputs));
    swap();
    for (int64_t row = 0; row < rows; ++row)
      increases[row] = targets.LossOfRow(outputs, row) - losses[row];
    const Importance mean = MeanOf(increases, targets.weights);
    importances[column].increase += share * mean.increase;
    importances[column].variance += share * share * draws * mean.variance;
  }
  return absl::OkStatus();
}

}  // namespace muster
