#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <vector>

#include "core/base/range.h"

namespace muster {

// A division of consecutive samples into batches of any sizes, run-length encoded. Batches and
// samples count from 0.
class Batches {
 public:
  // Consecutive batches of one size.
  struct Run {
    int64_t size;
    int64_t count;
    int64_t first_batch;
    int64_t first_sample;
  };

  // Batches of `size`, and a shorter last one if `samples` leaves a remainder.
  static Batches Even(int64_t samples, int64_t size) {
    Batches batches;
    batches.Add(size, samples / size);
    batches.Add(samples % size);
    return batches;
  }

  // Appends `count` batches, unless they are empty.
  void Add(int64_t size, int64_t count = 1) {
    if (size <= 0 || count <= 0) return;
    if (runs_.empty() || runs_.back().size != size) runs_.push_back({size, 0, count_, samples_});
    runs_.back().count += count;
    count_ += count;
    samples_ += size * count;
  }

  const std::vector<Run>& runs() const { return runs_; }
  int64_t count() const { return count_; }
  int64_t samples() const { return samples_; }

  // The number of samples in the batches before `batch`, which may be count().
  int64_t SamplesBefore(int64_t batch) const {
    if (batch >= count_) return samples_;
    const Run& run = *std::prev(std::ranges::upper_bound(runs_, batch, {}, &Run::first_batch));
    return run.first_sample + (batch - run.first_batch) * run.size;
  }

  // The end of the batch that holds `sample`.
  int64_t EndOfBatchWith(int64_t sample) const {
    const Run& run = *std::prev(std::ranges::upper_bound(runs_, sample, {}, &Run::first_sample));
    return sample + run.size - (sample - run.first_sample) % run.size;
  }

  // The first `count` batches.
  Batches First(int64_t count) const {
    Batches first;
    for (const Run& run : runs_) first.Add(run.size, std::min(run.count, count - run.first_batch));
    return first;
  }

 private:
  std::vector<Run> runs_;
  int64_t count_ = 0;
  int64_t samples_ = 0;
};

}  // namespace muster
