#include "engine/tables/importance.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/order/permutation.h"
#include "engine/tables/targets.h"

namespace muster {
namespace {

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

}  // namespace

int64_t RowsForImportances(const Schema& schema, int64_t work_per_row, double trained) {
  constexpr double kFewestRows = 200;
  constexpr double kMostRows = 4000;
  constexpr double kNegligibleWork = 2e9;
  // Even a small model takes some time for a row.
  const auto each = static_cast<double>(std::max<int64_t>(work_per_row, 2000));
  const auto passes = static_cast<double>(1 + PlacesOf(schema).size());
  const double wanted = trained / 40 / passes;
  const bool affordable =
      wanted * 10 >= kFewestRows || kFewestRows * passes * each < kNegligibleWork;
  return affordable ? static_cast<int64_t>(std::clamp(wanted, kFewestRows, kMostRows)) : 0;
}

absl::Status AddImportances(const TableNetwork& model, Engine& engine, Samples& samples,
                            int64_t rows, double share, Importances& importances) {
  std::vector<int64_t> indexes(rows);
  std::vector<int64_t> order(rows);
  const Permutation shuffle(rows, /*key=*/0);
  for (int64_t row = 0; row < rows; ++row) {
    indexes[row] = row * samples.size() / rows;
    order[row] = shuffle(row);
  }
  Batch batch;
  MUSTER_RETURN_IF_ERROR(samples.Gather(indexes, batch));
  Batch shuffled;
  shuffled.CopyRows(batch, order);
  HeldOutTargets targets{model.loss(), model.schema().outputs()};
  MUSTER_RETURN_IF_ERROR(targets.Add(batch));
  std::vector<float> outputs;
  MUSTER_RETURN_IF_ERROR(engine.Predict(batch, outputs));
  const double loss = targets.LossOf(outputs);
  if (!std::isfinite(loss)) return absl::OkStatus();  // Every row drawn has a weight of 0.
  for (const auto& [column, places] : PlacesOf(model.schema())) {
    const auto swap = [&] {
      SwapPlaces<float>(kNumbersArray, places.numbers, batch, shuffled);
      SwapPlaces<int32_t>(kCategoriesArray, places.categories, batch, shuffled);
    };
    swap();
    MUSTER_RETURN_IF_ERROR(engine.Predict(batch, outputs));
    swap();
    importances[column] += share * (targets.LossOf(outputs) - loss);
  }
  return absl::OkStatus();
}

}  // namespace muster
