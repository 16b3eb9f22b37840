#include "core/wire/series.h"

#include "core/wire/dataset.h"
#include "core/wire/messages.h"

namespace muster {

bool IsForecast(const v1::JobSpec& spec) {
  return spec.data().has_series() || spec.data().task() == "forecast" ||
         spec.model().type() == "rnn" || spec.model().type() == "deepar";
}

Frequency SpacingOf(const v1::SeriesSpec& spec, const v1::SeriesSchema& schema) {
  if (!schema.dated()) return {.count = schema.step()};
  return Frequency::Parse(spec.frequency()).value_or(Frequency());
}

WindowSpec WindowSpecOf(const v1::JobSpec& spec, const v1::Schema& schema) {
  const v1::ModelSpec& model = spec.model();
  const v1::SeriesSchema& series = schema.series();
  WindowSpec windows{.context = model.context_length(),
                     .horizon = model.prediction_length(),
                     .scale_length = model.scale_length(),
                     .season = spec.data().series().season(),
                     .cycles = {series.cycles().begin(), series.cycles().end()},
                     .counts = model.distribution() == "negative_binomial",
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
