#include "worker/engine/row_samples.h"

namespace muster {
namespace {

template <typename T>
void GatherRows(const std::vector<T>& table, int width, std::span<const int64_t> indexes, T* out) {
  for (const int64_t index : indexes) {
    // A plain loop: rows are short, and a call to memcpy would cost more than the copy.
    for (int i = 0; i < width; ++i) *out++ = table[index * width + i];
  }
}

}  // namespace

RowSamples::RowSamples(const Schema& schema, int64_t rows) {
  rows_.ids.reserve(rows);
  rows_.numbers.reserve(rows * schema.numbers());
  rows_.categories.reserve(rows * schema.categorical_columns());
  rows_.targets.reserve(rows);
}

void RowSamples::Append(const EncodedRows& rows) {
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  append(rows_.ids, rows.ids);
  append(rows_.numbers, rows.numbers);
  append(rows_.categories, rows.categories);
  append(rows_.targets, rows.targets);
}

absl::Status RowSamples::Gather(std::span<const int64_t> indexes, Batch& batch) {
  batch.ids.resize(indexes.size());
  batch.weights.assign(indexes.size(), 1);
  GatherRows(rows_.ids, 1, indexes, batch.ids.data());
  const auto gather = [&]<typename T>(std::string_view name, const std::vector<T>& table) {
    const int width = static_cast<int>(std::ssize(table) / size());
    GatherRows(table, width, indexes, batch.Reserve<T>(name, width).data());
  };
  gather(kNumbersArray, rows_.numbers);
  gather(kCategoriesArray, rows_.categories);
  gather(kTargetArray, rows_.targets);
  return absl::OkStatus();
}

}  // namespace muster
