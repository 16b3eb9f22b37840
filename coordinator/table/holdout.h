#pragma once

#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/data/schema.h"
#include "muster/v1/spec.pb.h"

// Holdout: takes validation and test splits out of a training table, by fraction, group or time.
namespace muster {

// Whether the text of a date and time ends in a zone, such as "Z" or "+01:00".
bool HasZone(std::string_view time);

// The least value that `column` could hold that is after the time or number in `text`.
absl::StatusOr<double> FirstAfter(const std::string& text, const Column& column);

// Takes held-out splits from the rows of the training dataset. It borrows all that it is given.
struct Holdout {
  const v1::DataSpec& data;
  const Feature& target;
  StoredDataset& dataset;
  Selection& rest;  // The rows that are not held out yet.
  std::vector<std::string>& notices;
  int64_t all_rows = rest.size();  // The number of rows that a fraction refers to.

  // Moves the rows of `part`, which has a fraction or a time, out of `rest`, and returns them. It
  // fails rather than leave either side empty. `key` is the part's own, such as "data.test", and
  // errors begin with a key.
  absl::StatusOr<Selection> Take(const std::string& key, const v1::DataPart& part,
                                 uint64_t random_key) const;
  // Removes from `rest` the rows that belong to `part` by their values in its column `by`. A live
  // source's later segments are split so.
  absl::Status Exclude(const v1::DataPart& part, uint64_t random_key) const;
};

}  // namespace muster
