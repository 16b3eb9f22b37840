#pragma once

#include <functional>
#include <memory>

#include "core/data/features.h"
#include "engine/api/samples.h"

// The data loader for table rows that fit in memory, and the parts that it shares with streaming.
namespace muster {

// A split as it is stored: in runs of consecutive samples, each of which is read whole.
struct Runs {
  InputShape shape;
  std::vector<int64_t> sizes;  // The samples in each run. A run may be empty.
  // Reads one run. It is called by one thread at a time, and never for an empty run.
  std::function<absl::Status(int64_t run, EncodedRows& rows)> read;

  // A prefetch hint: says which run will be read after those already announced.
  std::function<void(int64_t run)> announce = [](int64_t /*run*/) {};

  // The index of each run's first sample, and then the number of samples.
  std::vector<int64_t> Starts() const;
  absl::StatusOr<EncodedRows> ReadAll() const;
  // The runs that hold the samples of `share`, in order.
  std::vector<int64_t> Covering(Range share) const;
};

// Copies table rows into a batch or a shuffle buffer. It resizes `to` to `rows` rows, and borrows
// it.
class RowCopier {
 public:
  RowCopier(const InputShape& shape, int64_t rows, Batch& to);
  RowCopier(const InputShape& shape, int64_t rows, EncodedRows& to);

  void Copy(const EncodedRows& from, int64_t row, int64_t place) const {
    ids_[place] = from.ids[row];
    weights_[place] = from.weights.empty() ? 1 : from.weights[row];
    CopyValues(from.targets.data() + row * targets_width_, targets_width_,
               targets_ + place * targets_width_);
    CopyValues(from.numbers.data() + row * numbers_width_, numbers_width_,
               numbers_ + place * numbers_width_);
    CopyValues(from.categories.data() + row * categories_width_, categories_width_,
               categories_ + place * categories_width_);
    CopyValues(from.items.data() + row * items_width_, items_width_, items_ + place * items_width_);
  }

 private:
  // A plain loop: rows are short, and a call to memcpy would cost more than the copy.
  template <typename T>
  static void CopyValues(const T* from, int count, T* to) {
    for (int i = 0; i < count; ++i) to[i] = from[i];
  }

  int numbers_width_;
  int categories_width_;
  int items_width_;
  int targets_width_;
  uint64_t* ids_;
  float* weights_;
  float* targets_;
  float* numbers_;
  int32_t* categories_;
  Item* items_;
};

// Table rows held in memory, which can be gathered in any order.
class RowSamples : public Samples {
 public:
  RowSamples(const InputShape& shape, EncodedRows rows)
      : RowSamples(shape, std::make_shared<const EncodedRows>(std::move(rows))) {}
  // Loaders on any threads may share the rows.
  RowSamples(const InputShape& shape, std::shared_ptr<const EncodedRows> rows)
      : shape_(shape), rows_(std::move(rows)), size_(std::ssize(rows_->ids)) {}
  static absl::StatusOr<std::unique_ptr<Samples>> Load(const Runs& runs);

  int64_t size() const override { return size_; }
  bool held() const override { return true; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;

 private:
  InputShape shape_;
  std::shared_ptr<const EncodedRows> rows_;
  int64_t size_;
};

}  // namespace muster
