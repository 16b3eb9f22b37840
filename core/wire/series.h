#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/series/window_spec.h"
#include "muster/v1/data.pb.h"
#include "muster/v1/spec.pb.h"

// Between the types of core/series/ and their messages.
namespace muster {

// The columns that a client adds to the rows of files.
inline constexpr std::string_view kPathColumn = "@path";
inline constexpr std::string_view kFileNameColumn = "@filename";
// The column that it adds for the zones of the rows' times.
inline constexpr std::string_view kOffsetColumn = "@offset";

// What data.series.time and data.series.time_unit are set to for there to be none.
inline constexpr std::string_view kNone = "none";

inline bool HasTimeColumn(const v1::SeriesSpec& series) {
  return !series.time_columns().empty() || (series.has_time() && series.time() != kNone);
}

// The column of a table whose zones are sent: the first that a split by time names, if any.
std::string ZonedColumn(const v1::DataSpec& data);

// The columns that data.series.id and data.series.time name, if any.
std::vector<std::string> IdColumns(const v1::SeriesSpec& series);
std::vector<std::string> TimeColumns(const v1::SeriesSpec& series);

// A series that has several ids is named by them all, as in "north/nails".
std::string JoinIds(std::span<const std::string> ids);
std::vector<std::string> SplitIds(std::string_view name);

// Of a trained model's grids.
Frequency SpacingOf(const v1::SeriesSpec& spec, const v1::SeriesSchema& schema);

// From a spec with every default filled in.
WindowSpec WindowSpecOf(const v1::JobSpec& spec, const v1::Schema& schema);

std::string EncodeSeriesIndex(std::span<const SeriesEntry> series);
// Fails unless the series fit `spec`, and have `rows` points in all.
absl::StatusOr<std::vector<SeriesEntry>> DecodeSeriesIndex(std::string_view bytes,
                                                           const WindowSpec& spec, int64_t rows);

}  // namespace muster
