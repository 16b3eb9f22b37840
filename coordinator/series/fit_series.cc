#include "coordinator/series/fit_series.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "coordinator/table/fit_features.h"
#include "core/base/wording.h"
#include "core/data/moments.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

template <typename T>
std::span<const T> ValuesOf(const std::vector<T>& column, const SeriesPart& part) {
  return std::span(column).subspan(part.points.begin - part.series->first, part.points.size());
}

// Calls `visit` with stretches of an attribute's training values.
template <typename Visit>
void ForValues(const SeriesFormat& format, size_t attribute, std::span<const SeriesPart> train,
               const Visit& visit) {
  constexpr size_t kStretch = 4096;
  std::vector<double> stretch;
  for (const SeriesPart& part : train) {
    if (attribute >= format.covariates) {
      visit(std::span(&part.series->statics[attribute - format.covariates], 1));
      continue;
    }
    for (auto rest = ValuesOf(part.series->covariates[attribute], part); !rest.empty();
         rest = rest.subspan(stretch.size())) {
      const auto next = rest.first(std::min(kStretch, rest.size()));
      stretch.assign(next.begin(), next.end());
      visit(stretch);
    }
  }
}

// Whether a covariate lacks a value at a point that has a target, and not just at the series' gaps.
bool HasOwnGaps(size_t covariate, std::span<const SeriesPart> train) {
  return std::ranges::any_of(train, [covariate](const SeriesPart& part) {
    return !std::ranges::equal(
        ValuesOf(part.series->target, part), ValuesOf(part.series->covariates[covariate], part),
        [](double target, double value) { return std::isnan(target) || !std::isnan(value); });
  });
}

absl::StatusOr<Feature> FitAttribute(const v1::DataSpec& data, const SeriesFormat& format,
                                     size_t index, std::span<const SeriesPart> train) {
  const Attribute& attribute = format.attributes[index];
  Feature feature{.column = attribute.column, .type = attribute.type};
  Moments moments;
  std::vector<bool> seen(attribute.categories.words().size());
  int64_t all = 0;
  ForValues(format, index, train,
            [&](std::span<const double> values) { all += std::ssize(values); });
  std::vector<double> sample;
  uint64_t place = 0;
  ForValues(format, index, train, [&](std::span<const double> values) {
    moments.Add(values);
    for (const double value : values) {
      if (IsSampled(place++, all, kScalingSample)) sample.push_back(value);
    }
    for (const double code : values.first(attribute.categorical ? values.size() : 0)) {
      if (!std::isnan(code)) seen[static_cast<size_t>(code)] = true;
    }
  });
  if (moments.count == 0) {
    return Invalid("data.train: column \"", feature.column, "\" has no value at any training time");
  }
  if (!attribute.categorical) {
    FitScaler(moments, data.scale(), feature);
    if (data.scale() == "robust") FitRobustly(moments, std::move(sample), feature);
    return feature;
  }
  for (size_t code = 0; code < seen.size(); ++code) {
    if (seen[code]) feature.categories.push_back(attribute.categories.words()[code]);
  }
  SortCategories(feature.type, feature.categories);
  feature.flag_missing = moments.missing > 0;
  feature.embedded = feature.categories.size() > kMostOneHot;
  if (!feature.embedded || index >= format.covariates) return feature;
  return Invalid("data.train: column \"", feature.column, "\" has ", feature.categories.size(),
                 " categories, and a covariate may have ", kMostOneHot,
                 ". One that is constant in each series may have more, in data.static.");
}

// The median standard deviation of the series that vary, or 1 if none does.
double TypicalSpread(const v1::ModelSpec& model, std::vector<double> spreads,
                     std::vector<std::string>& notices) {
  std::erase_if(spreads, [](double spread) { return !std::isnormal(spread); });
  if (spreads.empty()) return 1;
  std::ranges::sort(spreads);
  const double ratio = spreads[spreads.size() * 9 / 10] / spreads[spreads.size() / 10];
  if (model.scale_length() == 0 && ratio > 30) {
    notices.push_back(absl::StrCat(
        "some series vary ", std::round(ratio),
        " times as much as others, and one scale for all will drown the small ones. To scale each "
        "window by its own past, set model.scale_length."));
  }
  return spreads[spreads.size() / 2];
}

}  // namespace

absl::StatusOr<v1::Schema> FitSeriesSchema(const v1::JobSpec& spec, const SeriesFormat& format,
                                           std::span<const SeriesPart> train,
                                           std::vector<std::string>& notices) {
  const v1::DataSpec& data = spec.data();
  Schema schema{.target = {.column = data.target()}};
  for (size_t a = 0; a < format.attributes.size(); ++a) {
    MUSTER_ASSIGN_OR_RETURN(schema.features.emplace_back(), FitAttribute(data, format, a, train));
    // Only a future covariate that training found missing by itself may be missing in a forecast.
    if (std::cmp_greater_equal(a, data.past_covariates_size()) && a < format.covariates)
      schema.features.back().flag_missing &= HasOwnGaps(a, train);
  }
  if (data.scale() != "standard" && data.scale() != "robust" && spec.model().scale_length() > 0 &&
      schema.Shape().numbers == 0) {
    notices.emplace_back(
        "data.scale has nothing to scale: each window has its own, by model.scale_length");
  }
  Moments all;
  std::vector<double> spreads;
  double until = -HUGE_VAL;
  for (const SeriesPart& part : train) {
    Moments own;
    own.Add(ValuesOf(part.series->target, part));
    all.Add(ValuesOf(part.series->target, part));
    spreads.push_back(own.Deviation());
    until = std::max(until, part.series->timeline.TimeOf(part.points.end - 1));
  }
  FitScaler(all, data.scale(), schema.target);
  if (schema.target.scale == 0) schema.target.scale = 1;

  v1::Schema message = ToMessage(schema);
  v1::SeriesSchema& series = *message.mutable_series();
  series.set_dated(format.dated);
  series.set_coarsened(format.coarsened);
  series.set_local(format.local);
  if (format.zoned) series.set_zoned(*format.zoned);
  if (format.dated && !format.time_unit.empty()) series.set_time_unit(format.time_unit);
  series.mutable_month_days()->Assign(format.spacing.month_days.begin(),
                                      format.spacing.month_days.end());
  for (const Range open : format.spacing.open) {
    series.add_open(static_cast<int32_t>(open.begin));
    series.add_open(static_cast<int32_t>(open.end));
  }
  // Fewer values are limited as spikes than a window has seasons, so that a peak in every season
  // keeps its size.
  if (const int length = spec.model().scale_length(); length > 0) {
    series.set_spikes(std::clamp(length / data.series().season() - 2, 1, std::max(1, length / 10)));
  }
  series.set_step(format.dated ? 0 : format.spacing.count);
  if (format.dated) {
    for (const double period : format.spacing.Cycles()) series.add_cycles(period);
  }
  series.set_past_covariates(data.past_covariates_size());
  series.set_future_covariates(data.future_covariates_size());
  series.set_spread(TypicalSpread(spec.model(), std::move(spreads), notices));
  series.set_nonnegative(all.least >= 0);
  series.set_trained_until(until);
  return message;
}

TrainingSeries ResolveByFrequency(const SeriesFormat& format, std::span<const SeriesPart> train,
                                  v1::JobSpec& spec, std::vector<std::string>& notices) {
  v1::SeriesSpec& series = *spec.mutable_data()->mutable_series();
  const std::optional<Frequency> frequency =
      format.dated ? format.spacing : Frequency::Parse(series.frequency());
  if (!frequency && !series.has_season()) {
    notices.emplace_back(
        "without dates the series have no frequency, and so no season. If they repeat, set "
        "data.series.frequency or data.series.season.");
  }
  if (!series.has_season()) series.set_season(frequency ? frequency->Season() : 1);
  const int season = series.season();
  TrainingSeries seen{.frequency = frequency, .season = season};
  for (const SeriesPart& part : train) seen.targets.push_back(ValuesOf(part.series->target, part));
  return seen;
}

}  // namespace muster
