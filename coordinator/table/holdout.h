#pragma once

#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/data/schema.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Whether a time of day is followed by a zone.
bool HasZone(std::string_view time);

// The least value of a column of this type that is after `text`.
absl::StatusOr<double> FirstAfter(const std::string& text, const Column& column);

// Takes held-out splits from the rows of the training dataset. It borrows all that it is given.
struct Holdout {
  const v1::DataSpec& data;
  const Feature& target;
  StoredDataset& dataset;
  Selection& rest;  // The rows that are still free.
  std::vector<std::string>& notices;
  int64_t all_rows = rest.size();  // What a fraction is of.

  // Moves the rows of `part`, which has a fraction or a time, out of `rest`. Neither is left empty.
  // `key` is the part's own, such as "data.test", and errors begin with a key.
  absl::StatusOr<Selection> Take(const std::string& key, const v1::DataPart& part,
                                 uint64_t random_key) const;
};

}  // namespace muster
