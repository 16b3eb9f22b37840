#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/series/series_set.h"
#include "muster/v1/data.pb.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// What all the sources of a forecasting job must agree on. A trained model fixes it, or else the
// first source does.
struct SeriesFormat {
  std::vector<Attribute> attributes;  // The past covariates, the future ones, and the static ones.
  size_t covariates = 0;
  bool fixed = false;
  bool dated = false;
  Frequency spacing;
  bool coarsened = false;     // The grid is coarser than the rows, which fall into its periods.
  bool local = false;         // Times are those of the rows' own clocks.
  std::optional<bool> zoned;  // As in SeriesSchema.
  // A model of format version 1 knows no zones and few forms of digits, and tells spaces apart.
  bool first_rules = false;
  std::string time_unit;  // Of the first source, if its times were numbers.

  // `schema` has `series` if it is a trained model's.
  static SeriesFormat Of(const v1::DataSpec& data, const v1::Schema& schema);
};

}  // namespace muster
