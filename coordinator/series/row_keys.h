#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_set.h"
#include "core/base/status.h"
#include "core/data/block.h"

// The series and the time of each row, either of which may be spread over several columns. `places`
// are among a dataset's columns, and the rows have a value in each.
namespace muster {

// Unless it is `verbatim`, all kinds of space are one.
std::string SeriesName(const Block& block, size_t row, std::span<const size_t> places,
                       bool verbatim);

// The code in `names` of each row's series. Without any place, all are 0.
void ReadSeriesCodes(const Block& block, std::span<const size_t> places, bool verbatim,
                     Dictionary& names, std::vector<uint32_t>& codes);

// Fails unless these columns give a time: a date or a year, and then ever smaller parts.
absl::Status CheckTimeParts(std::span<const Column> columns, std::span<const size_t> places);

struct RowTime {
  double time = 0;            // For several columns, in seconds since the Unix epoch.
  std::optional<int> offset;  // Of its zone, if it has one.
};

// `offset` is that of the first column's zone.
absl::StatusOr<RowTime> TimeOfRow(const Block& block, size_t row, std::span<const Column> columns,
                                  std::span<const size_t> places, std::optional<int> offset);

}  // namespace muster
