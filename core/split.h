#pragma once

#include <cstdint>
#include <vector>

#include "core/permutation.h"
#include "core/step_plan.h"

namespace muster {

// The rows of a dataset that one stage uses: those whose rank, under a keyed permutation of all the
// rows, is in a range. Splits with one key and disjoint ranges share no row.
class Split {
 public:
  Split(int64_t dataset_rows, uint64_t key, Range ranks)
      : whole_(ranks.size() == dataset_rows), rank_(dataset_rows, key), ranks_(ranks) {}

  int64_t size() const { return ranks_.size(); }

  // The members among `rows`, ascending. A row's number is its sample id.
  std::vector<uint64_t> Members(Range rows) const;

 private:
  bool whole_;
  Permutation rank_;
  Range ranks_;
};

}  // namespace muster
