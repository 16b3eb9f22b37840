#include "core/wire/series.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "core/wire/dataset.h"
#include "core/wire/messages.h"
#include "core/wire/search.h"

namespace muster {

std::string ZonedColumn(const v1::DataSpec& data) {
  if (data.test().has_after()) return data.test().by();
  return data.validation().has_after() ? data.validation().by() : "";
}

std::vector<std::string> IdColumns(const v1::SeriesSpec& series) {
  if (series.has_id()) return {series.id()};
  return {series.id_columns().begin(), series.id_columns().end()};
}

std::vector<std::string> TimeColumns(const v1::SeriesSpec& series) {
  if (series.has_time() && series.time() != kNone) return {series.time()};
  return {series.time_columns().begin(), series.time_columns().end()};
}

std::string JoinIds(std::span<const std::string> ids) {
  if (ids.size() == 1) return ids.front();
  std::string name;
  for (const std::string& id : ids) {
    if (&id != ids.data()) name += '/';
    name += absl::StrReplaceAll(id, {{"\\", "\\\\"}, {"/", "\\/"}});
  }
  return name;
}

std::vector<std::string> SplitIds(std::string_view name) {
  std::vector<std::string> ids(1);
  for (size_t at = 0; at < name.size(); ++at) {
    if (name[at] == '/') {
      ids.emplace_back();
    } else {
      if (name[at] == '\\' && at + 1 < name.size()) ++at;
      ids.back() += name[at];
    }
  }
  return ids;
}

Frequency SpacingOf(const v1::SeriesSpec& spec, const v1::SeriesSchema& schema) {
  if (!schema.dated()) return {.count = schema.step()};
  Frequency spacing = Frequency::Parse(spec.frequency()).value_or(Frequency());
  if (!schema.month_days().empty()) {
    spacing.month_days.assign(schema.month_days().begin(), schema.month_days().end());
  }
  for (int i = 0; i + 1 < schema.open_size(); i += 2) {
    spacing.open.push_back({schema.open(i), schema.open(i + 1)});
  }
  return spacing;
}

WindowSpec WindowSpecOf(const v1::JobSpec& spec, const v1::ModelSpec& model,
                        const v1::Schema& schema) {
  const v1::SeriesSchema& series = schema.series();
  WindowSpec windows{.context = model.context_length(),
                     .horizon = model.prediction_length(),
                     .scale_length = model.scale_length(),
                     .season = spec.data().series().season(),
                     .cycles = {series.cycles().begin(), series.cycles().end()},
                     .counts = model.distribution() == "negative_binomial",
                     .count_unit = series.has_count_unit() ? series.count_unit() : 1,
                     .spikes = series.spikes(),
                     .schema = FromMessage(schema),
                     .past_covariates = series.past_covariates(),
                     .future_covariates = series.future_covariates(),
                     .spread = series.spread(),
                     .nonnegative = series.nonnegative(),
                     .dated = series.dated(),
                     .spacing = SpacingOf(spec.data().series(), series)};
  windows.training_steps =
      model.has_training_length() ? model.training_length() : windows.ForecastShape().steps;
  if (!model.lags().empty()) windows.lags.assign(model.lags().begin(), model.lags().end());
  windows.seasonal_lags.assign(model.seasonal_lags().begin(), model.seasonal_lags().end());
  // Without dates, a frequency still tells the seasons.
  const std::optional<Frequency> frequency =
      series.dated() ? windows.spacing : Frequency::Parse(spec.data().series().frequency());
  if (frequency) windows.long_season = frequency->LongSeason(windows.season);
  windows.smoothed = model.smoothed() || model.type() == kSmoothingType;
  // Its held-out time must have the history that any member would read.
  if (spec.search().ensemble()) windows.members_lookback = windows.SmoothedPoints();
  windows.reverse = model.reverse();
  windows.mirror = model.mirror();
  windows.shocks = model.shocks();
  windows.whole = series.count_unit() == 1;
  windows.partial = model.type() == kDirectType || model.type() == kAutoType;
  windows.adapts = model.type() == kDirectType || IsLocal(model);
  if (model.type() == kDirectType && series.has_count_unit()) {
    windows.counts = true;
    windows.least_scale = series.count_unit() / 2;
  }
  for (const v1::EnsembleMember& member : model.members()) {
    const WindowSpec own = WindowSpecOf(spec, member.model(), schema);
    windows.members_lookback = std::max(windows.members_lookback, own.Lookback());
    windows.lags = {std::max(windows.lags.back(), own.LongestLag())};
  }
  return windows;
}

std::string EncodeSeriesIndex(std::span<const SeriesEntry> series) {
  v1::SeriesIndex index;
  index.set_format_version(kDatasetFormatVersion);
  for (const SeriesEntry& entry : series) {
    v1::SeriesEntry& out = *index.add_series();
    out.set_name(entry.name);
    out.set_points(entry.rows.size());
    out.set_anchor(entry.timeline.anchor);
    out.set_month_end(entry.timeline.month_end);
    out.set_first(entry.first);
    out.mutable_static_()->Assign(entry.statics.begin(), entry.statics.end());
    out.set_seasonal_error(entry.seasonal_error);
  }
  return index.SerializeAsString();
}

absl::StatusOr<std::vector<SeriesEntry>> DecodeSeriesIndex(std::string_view bytes,
                                                           const WindowSpec& spec, int64_t rows) {
  v1::SeriesIndex index;
  bool sound = index.ParseFromString(bytes) && index.format_version() == kDatasetFormatVersion;
  std::vector<SeriesEntry> series;
  int64_t row = 0;
  for (const v1::SeriesEntry& entry : index.series()) {
    sound &= entry.points() > 0 && entry.static__size() == spec.statics();
    series.push_back({.name = entry.name(),
                      .rows = {row, row + entry.points()},
                      .timeline = {spec.spacing, entry.anchor(), entry.month_end()},
                      .first = entry.first(),
                      .statics = {entry.static_().begin(), entry.static_().end()},
                      .seasonal_error = entry.seasonal_error()});
    row += entry.points();
  }
  if (sound && row == rows) return series;
  return absl::DataLossError("the index of the series does not fit their points");
}

}  // namespace muster
