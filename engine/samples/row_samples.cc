#include "engine/samples/row_samples.h"

#include <numeric>

namespace muster {
namespace {

template <typename T>
T* Resized(std::vector<T>& values, int64_t size) {
  values.resize(size);
  return values.data();
}

}  // namespace

std::vector<int64_t> Runs::Starts() const {
  std::vector<int64_t> starts(sizes.size() + 1);
  std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
  return starts;
}

std::vector<int64_t> Runs::Covering(Range share) const {
  const std::vector<int64_t> starts = Starts();
  std::vector<int64_t> runs;
  for (int64_t run = 0; run < std::ssize(sizes); ++run) {
    if (std::max(share.begin, starts[run]) < std::min(share.end, starts[run + 1])) {
      runs.push_back(run);
    }
  }
  return runs;
}

RowCopier::RowCopier(const InputShape& shape, int64_t rows, Batch& to)
    : numbers_width_(shape.numbers),
      categories_width_(shape.categorical_columns()),
      items_width_(shape.items()),
      targets_width_(shape.targets),
      ids_(Resized(to.ids, rows)),
      weights_(Resized(to.weights, rows)),
      targets_(to.Reserve<float>(kTargetArray, targets_width_).data()),
      numbers_(to.Reserve<float>(kNumbersArray, numbers_width_).data()),
      categories_(to.Reserve<int32_t>(kCategoriesArray, categories_width_).data()),
      items_(Resized(to.items, rows * items_width_)) {
  to.longest.resize(shape.ragged_lists);
}

RowCopier::RowCopier(const InputShape& shape, int64_t rows, EncodedRows& to)
    : numbers_width_(shape.numbers),
      categories_width_(shape.categorical_columns()),
      items_width_(shape.items()),
      targets_width_(shape.targets),
      ids_(Resized(to.ids, rows)),
      weights_(Resized(to.weights, rows)),
      targets_(Resized(to.targets, rows * targets_width_)),
      numbers_(Resized(to.numbers, rows * numbers_width_)),
      categories_(Resized(to.categories, rows * categories_width_)),
      items_(Resized(to.items, rows * items_width_)) {}

absl::StatusOr<EncodedRows> Runs::ReadAll() const {
  const std::vector<int64_t> starts = Starts();
  EncodedRows all;
  const RowCopier copier(shape, starts.back(), all);
  EncodedRows rows;
  for (const int64_t run : Covering({0, starts.back()})) {
    MUSTER_RETURN_IF_ERROR(read(run, rows));
    for (int64_t row = 0; row < sizes[run]; ++row) copier.Copy(rows, row, starts[run] + row);
  }
  // Weights that are all 1 are dropped, because each array that a sample is in costs a cache miss.
  if (std::ranges::count(all.weights, 1) == starts.back()) all.weights = std::vector<float>();
  return all;
}

absl::StatusOr<std::unique_ptr<Samples>> RowSamples::Load(const Runs& runs) {
  MUSTER_ASSIGN_OR_RETURN(EncodedRows rows, runs.ReadAll());
  return std::make_unique<RowSamples>(runs.shape, std::move(rows));
}

absl::Status RowSamples::Gather(std::span<const int64_t> indexes, Batch& batch) {
  const RowCopier copier(shape_, std::ssize(indexes), batch);
  // Shuffled rows miss the cache, and asking for all of them first lets those waits overlap.
  for (const int64_t index : indexes) {
    __builtin_prefetch(rows_->ids.data() + index);
    __builtin_prefetch(rows_->targets.data() + index * shape_.targets);
    __builtin_prefetch(rows_->numbers.data() + index * shape_.numbers);
    __builtin_prefetch(rows_->numbers.data() + (index + 1) * shape_.numbers);
    __builtin_prefetch(rows_->categories.data() + index * shape_.categorical_columns());
  }
  for (int64_t place = 0; const int64_t index : indexes) copier.Copy(*rows_, index, place++);
  return absl::OkStatus();
}

}  // namespace muster
