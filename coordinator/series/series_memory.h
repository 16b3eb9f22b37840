#pragma once

#include <cstddef>

#include "coordinator/storage/stored_dataset.h"
#include "core/base/status.h"

namespace muster {

// One preparation's share of the process's memory budget for series on their grids. Preparations
// share a small pool, and one at a time may go beyond it, so that many jobs at once take little
// more than one. A SeriesMemory is used by one thread, and must outlive the series that it counts.
class SeriesMemory {
 public:
  explicit SeriesMemory(const StoredDataset::Gone& gone) : gone_(gone) {}
  SeriesMemory(const SeriesMemory&) = delete;
  ~SeriesMemory();

  // Reserves memory for `points` with `covariates` each, before they are allocated. It may wait for
  // another preparation, and fails if this one would pass the limit for one preparation.
  absl::Status Take(double points, size_t covariates);

 private:
  const StoredDataset::Gone& gone_;
  double bytes_ = 0;
  double pooled_ = 0;
  bool beyond_pool_ = false;
};

}  // namespace muster
