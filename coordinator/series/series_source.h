#pragma once

#include <string>
#include <vector>

#include "coordinator/series/series_format.h"
#include "coordinator/series/series_memory.h"
#include "coordinator/storage/stored_dataset.h"

namespace muster {

// One dataset that is being read as series, with what the job knows so far. It borrows all but its
// name. Reading fills in `format`, and the keys of `data.series` that it infers.
struct SeriesSource {
  StoredDataset& dataset;
  v1::DataSpec& data;
  SeriesFormat& format;
  const SeriesSet& before;  // The series that this source may continue.
  std::string name;         // What notices call it, such as "the test data".
  std::vector<std::string>& notices;
  SeriesMemory& memory;

  v1::SeriesSpec& spec() const { return *data.mutable_series(); }

  // The Find methods give columns as their indexes in the dataset.
  absl::StatusOr<size_t> Find(const std::string& column) const;
  // FindAll also fails for a column of lists.
  absl::StatusOr<std::vector<size_t>> FindAll(const std::vector<std::string>& columns) const;
  absl::StatusOr<std::vector<size_t>> FindAttributes() const;
  // The columns that have no other role. Each must hold numbers, or with `lists`, may hold lists of
  // them.
  absl::StatusOr<std::vector<size_t>> FindValueColumns(bool lists) const;

  template <typename... Words>
  void Note(const Words&... words) const {
    notices.push_back(absl::StrCat(words...));
  }
};

}  // namespace muster
