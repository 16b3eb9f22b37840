#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/api/batch.h"
#include "engine/models/user/user_config.h"
#include "engine/samples/row_samples.h"

namespace muster {

// Returns synthetic samples to try a user's model on. `value` gives each number, from its row and
// from its place in its array. Ragged lists are as long as the training data's longest.
inline Batch TrialBatch(const UserConfig& model, int64_t rows,
                        absl::FunctionRef<float(int64_t row, int64_t place)> value) {
  const InputShape shape = model.schema.Shape();
  Batch batch;
  const RowCopier zeros(shape, rows, batch);
  std::ranges::fill(batch.weights, 1);
  const auto fill = [&](std::span<float> values) {
    for (int64_t place = 0; place < std::ssize(values); ++place)
      values[place] = value(place * rows / std::ssize(values), place);
  };
  fill(batch.Reserve<float>(kNumbersArray, shape.numbers));
  int64_t list = 0;
  const auto fill_lists = [&](const Feature& feature) {
    std::vector<float> values(rows * feature.width);
    fill(values);
    for (int64_t row = 0; row < rows; ++row) {
      batch.items[row * shape.items() + list] =
          std::make_shared<std::string>(reinterpret_cast<const char*>(&values[row * feature.width]),
                                        feature.width * sizeof(float));
    }
    ++list;
  };
  for (size_t index = 0; index < model.shapes.size(); ++index) {
    const Feature& feature = model.schema.features[index];
    if (feature.image()) {
      const auto width = std::reduce(model.shapes[index].begin(), model.shapes[index].end(),
                                     int64_t{1}, std::multiplies());
      fill(batch.Reserve<float>(ImageArray(feature.column), static_cast<int>(width)));
    }
    if (feature.ragged()) fill_lists(feature);
  }
  if (std::ranges::count(model.target_shape, -1) > 0) {
    fill_lists(model.schema.targets.front());
  } else if (!model.schema.targets.empty()) {
    fill(batch.Reserve<float>(kTargetArray, shape.targets));
  } else if (model.schema.has_target()) {
    fill(batch.Reserve<float>(kTargetArray, 1));
    if (model.schema.target.categories.size() == 1)
      std::ranges::fill(batch.Reserve<float>(kTargetArray, 1), 0);
  }
  batch.MeasureLists();
  return batch;
}

}  // namespace muster
