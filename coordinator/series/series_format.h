#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/series/series_set.h"
#include "muster/v1/data.pb.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// The columns, grid and time conventions that all the sources of a forecasting job must share. A
// trained model fixes them, or else the first source does.
struct SeriesFormat {
  std::vector<Attribute> attributes;  // The past covariates, the future ones, and the static ones.
  // How many of the attributes are covariates.
  size_t covariates = 0;
  // Whether a trained model or an earlier source has fixed the format.
  bool fixed = false;
  // Whether times are seconds since the Unix epoch, and not plain numbers.
  bool dated = false;
  Frequency spacing;
  bool coarsened = false;     // The grid is coarser than the rows, which fall into its periods.
  bool local = false;         // Times are local, and not UTC.
  std::optional<bool> zoned;  // Whether training's dates named a zone; see v1::SeriesSchema.
  // Whether the model has format version 1, which ignores zones, knows few forms of dates as
  // digits, and tells kinds of space apart.
  bool legacy_v1 = false;
  std::string time_unit;  // The unit of the first source's times, if they were numbers.

  // The format before any source is read. It is fixed if `schema` is a trained forecaster's.
  static SeriesFormat Of(const v1::DataSpec& data, const v1::Schema& schema);
};

}  // namespace muster
