#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_set.h"
#include "core/base/status.h"
#include "core/data/block.h"

// Reads a row's keys: its series id and its time, either of which may span several columns.
// `places` are the indexes of those columns in the dataset, and every row has a value in each.
namespace muster {

// The name of a row's series. Unless `verbatim` is set, all kinds of space become plain ones.
std::string SeriesName(const Block& block, size_t row, std::span<const size_t> places,
                       bool verbatim);

// Sets `codes` to the code in `names` of each row's series. If `places` is empty, all are 0.
void ReadSeriesCodes(const Block& block, std::span<const size_t> places, bool verbatim,
                     Dictionary& names, std::vector<uint32_t>& codes);

// Fails unless the columns at `places` give a time: a date or a year, and then ever smaller parts.
absl::Status CheckTimeParts(std::span<const Column> columns, std::span<const size_t> places);

struct RowTime {
  double time = 0;            // Seconds since the Unix epoch, if several columns give it.
  std::optional<int> offset;  // The seconds by which its zone is ahead of UTC, if it has a zone.
};

// The time of one row. `offset` is the UTC offset of the first column's zone.
absl::StatusOr<RowTime> TimeOfRow(const Block& block, size_t row, std::span<const Column> columns,
                                  std::span<const size_t> places, std::optional<int> offset);

}  // namespace muster
