#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/series/window_spec.h"
#include "muster/v1/data.pb.h"
#include "muster/v1/spec.pb.h"

// Conversions between the types of core/series/ and their Protobuf messages, and the column names
// of series.
namespace muster {

// The columns that a client can add to say which file each row came from.
inline constexpr std::string_view kPathColumn = "@path";
inline constexpr std::string_view kFileNameColumn = "@filename";
// The column that a client adds for the time zone of each row's time.
inline constexpr std::string_view kOffsetColumn = "@offset";

// The value of data.series.time or data.series.time_unit that says that there is none.
inline constexpr std::string_view kNone = "none";

inline bool HasTimeColumn(const v1::SeriesSpec& series) {
  return !series.time_columns().empty() || (series.has_time() && series.time() != kNone);
}

// Whether there are covariates that change in time.
inline bool HasCovariates(const v1::DataSpec& data) {
  return !data.past_covariates().empty() || !data.future_covariates().empty();
}

// The column of a table whose time zones the client sends: the one by which the test set, or else
// the validation set, is split in time. Empty if neither is.
std::string ZonedColumn(const v1::DataSpec& data);

// The columns that data.series.id and data.series.time name, if any.
std::vector<std::string> IdColumns(const v1::SeriesSpec& series);
std::vector<std::string> TimeColumns(const v1::SeriesSpec& series);

// A series that has several ids is named by them all, as in "north/nails".
std::string JoinIds(std::span<const std::string> ids);
std::vector<std::string> SplitIds(std::string_view name);

// The frequency of a trained model's series.
Frequency SpacingOf(const v1::SeriesSpec& spec, const v1::SeriesSchema& schema);

// `spec` must have every default filled in.
// `model` is the job's own, or a member of that.
WindowSpec WindowSpecOf(const v1::JobSpec& spec, const v1::ModelSpec& model,
                        const v1::Schema& schema);
inline WindowSpec WindowSpecOf(const v1::JobSpec& spec, const v1::Schema& schema) {
  return WindowSpecOf(spec, spec.model(), schema);
}

std::string EncodeSeriesIndex(std::span<const SeriesEntry> series);
// Fails unless the series fit `spec`, and have `rows` points in all.
absl::StatusOr<std::vector<SeriesEntry>> DecodeSeriesIndex(std::string_view bytes,
                                                           const WindowSpec& spec, int64_t rows);

}  // namespace muster
