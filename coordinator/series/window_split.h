#pragma once

#include <span>
#include <string>
#include <vector>

#include "coordinator/jobs/prepared_job.h"
#include "coordinator/series/series_format.h"
#include "core/series/window_spec.h"

namespace muster {

// Chooses the sliding windows of a split, and stores the points that they read as a dataset of its
// own. So a worker never holds a point that comes after its split. It borrows all that it is given,
// and is used by one thread.
struct WindowSplitter {
  const WindowSpec& spec;
  const SeriesFormat& format;
  DatasetStore* store;  // Null for a dry run, which stores nothing.
  PreparedJob& job;     // Gets the blobs, pins and notices.

  // Makes a split with a window at every origin that has a whole lead and a whole horizon, and one
  // window for a series that is too short for that. Partial windows need neither. Windows with
  // nothing to learn from are left out.
  absl::StatusOr<v1::Split> ForTraining(std::span<const SeriesPart> parts) const;
  // Makes a split with a window every `stride` points, from the first point of each part that has a
  // value before it. The split is empty if there is no such window.
  absl::StatusOr<v1::Split> ForBacktest(std::span<const SeriesPart> parts, size_t all_series,
                                        int64_t stride, const std::string& name) const;
  // Makes a split with one window after each series' last value.
  absl::StatusOr<v1::Split> ForPrediction(const SeriesSet& series) const;
};

}  // namespace muster
