#include "engine/samples/synthetic_samples.h"

#include <numeric>

namespace muster {

SyntheticSamples::SyntheticSamples(int64_t count, float weight) {
  all_.ids.resize(count);
  std::iota(all_.ids.begin(), all_.ids.end(), 0);
  all_.weights.assign(count, weight);
}

void SyntheticSamples::AddCategories(const InputShape& shape) {
  const int columns = shape.categorical_columns();
  for (int place = 0; int32_t& slot : all_.Reserve<int32_t>(kCategoriesArray, columns)) {
    const int column = place++ % columns;
    const bool one_hot = column < shape.one_hot_columns;
    const int run = one_hot ? shape.one_hot_slots / shape.one_hot_columns
                            : shape.embedded_slots / shape.embedded_columns;
    slot = (one_hot ? column : column - shape.one_hot_columns) * run +
           static_cast<int>(Draw(0, drawn_++) % run);
  }
}

absl::Status SyntheticSamples::Gather(std::span<const int64_t> indexes, Batch& batch) {
  batch.CopyRows(all_, indexes);
  return absl::OkStatus();
}

}  // namespace muster
