#include "coordinator/spec/series_rules.h"

#include <algorithm>
#include <map>

#include "coordinator/spec/model_rules.h"
#include "core/series/time_units.h"
#include "core/wire/series.h"

namespace muster {
namespace {

constexpr int kMaxLength = 10'000;

using ColumnList = google::protobuf::RepeatedPtrField<std::string>;

std::vector<std::pair<std::string_view, const ColumnList*>> AttributeLists(
    const v1::DataSpec& data) {
  return {{"data.past_covariates", &data.past_covariates()},
          {"data.future_covariates", &data.future_covariates()},
          {"data.static", &data.static_()}};
}

void ResolveSeries(v1::DataSpec& data, Rules& rules) {
  if (!data.has_task()) data.set_task("forecast");
  rules.Require(data.task() == "forecast", "data.task", "must be forecast for series, not ",
                data.task());
  v1::SeriesSpec& series = *data.mutable_series();
  if (!series.has_layout()) series.set_layout("long");
  rules.OneOf("data.series.layout", series.layout(), {"long", "rows", "columns"});
  const bool is_long = series.layout() == "long";
  const bool rows = series.layout() == "rows";
  rules.Require(data.has_target() || !is_long, "data.target",
                "is required: the column to forecast");
  rules.OnlyFor("data.target", data.has_target(), is_long, "layout: long");
  rules.OnlyFor("data.ignore", !data.ignore().empty(), !is_long,
                "layout: rows or columns, since a long table's columns are used only by name");
  rules.OnlyFor("data.series.id", !IdColumns(series).empty(), is_long || rows,
                "layout: long or rows");
  rules.OnlyFor("data.static", !data.static_().empty(), is_long || rows, "layout: long or rows");
  for (const auto& [key, set] :
       {std::pair("data.series.time", HasTimeColumn(series)),
        std::pair("data.past_covariates", !data.past_covariates().empty()),
        std::pair("data.future_covariates", !data.future_covariates().empty())}) {
    rules.OnlyFor(key, set, !rows, "layout: long or columns");
  }
  rules.Require(data.features().empty(), "data.features",
                "applies only to tables. For series, list columns in data.past_covariates, "
                "data.future_covariates or data.static.");
  rules.OnlyFor("data.weight", data.has_weight(), false, "tables");
  rules.Require(
      !series.has_frequency() || Frequency::Parse(series.frequency()), "data.series.frequency",
      "expected one such as 5min, 1h, 1d, 1b (business days), 1w, 1mo, 1q or 1y, but got ",
      Quoted(series.frequency()));
  rules.OnlyFor("data.series.time_unit", series.has_time_unit(),
                series.has_time() && HasTimeColumn(series),
                "a column of numbers that data.series.time names");
  if (series.has_time_unit()) rules.OneOf("data.series.time_unit", series.time_unit(), TimeUnits());
  if (series.has_calendar())
    rules.OneOf("data.series.calendar", series.calendar(), {"observed", "full"});
  rules.Require(!series.has_id() || series.id_columns().empty(), "data.series.id",
                "is given twice");
  rules.Require(!series.has_time() || series.time_columns().empty(), "data.series.time",
                "is given twice");
  if (series.has_season()) rules.Between("data.series.season", series.season(), 1, kMaxLag / 8);
  if (series.has_mase_season())
    rules.Between("data.series.mase_season", series.mase_season(), 1, kMaxLag);
}

}  // namespace

void CheckWindowLengths(const v1::ModelSpec& model, Rules& rules) {
  rules.Require(model.has_prediction_length(), "model.prediction_length",
                "is required: the number of points that a forecast has");
  rules.Between("model.prediction_length", model.prediction_length(), 1, kMaxLength);
  if (model.has_context_length())
    rules.Between("model.context_length", model.context_length(), 1, kMaxLength);
  if (model.has_training_length()) {
    rules.Between("model.training_length", model.training_length(), 1, int64_t{2} * kMaxLength);
  }
  rules.Between("model.scale_length", model.scale_length(), 0, kMaxLag);
}

void ResolveForecast(v1::JobSpec& spec, Rules& rules) {
  ResolveSeries(*spec.mutable_data(), rules);
  CheckWindowLengths(spec.model(), rules);
}

void RefuseForecastKeys(const v1::JobSpec& spec, Rules& rules) {
  for (const auto& [key, names] : AttributeLists(spec.data())) {
    rules.OnlyFor(key, !names->empty(), false, "data.series");
  }
}

absl::StatusOr<std::vector<std::string>> SelectAttributes(const v1::DataSpec& data,
                                                          std::span<const std::string> columns) {
  std::map<std::string, std::string_view> roles;
  const auto claim = [&](std::string_view key, const std::string& name) -> absl::Status {
    if (std::ranges::count(columns, name) == 0) {
      return Invalid(key, ": ",
                     name == kPathColumn || name == kFileNameColumn
                         ? name + " is for a source of files"
                         : NoSuchColumn(name, columns));
    }
    const auto [role, added] = roles.emplace(name, key);
    // An id column may also be static, so that the model learns from it as a category.
    if (added || (key == "data.static" && std::exchange(role->second, key) == "data.series.id")) {
      return absl::OkStatus();
    }
    return Invalid(key, ": \"", name, "\" has a role already");
  };
  const v1::SeriesSpec& series = data.series();
  if (data.has_target()) MUSTER_RETURN_IF_ERROR(claim("data.target", data.target()));
  for (const std::string& name : IdColumns(series))
    MUSTER_RETURN_IF_ERROR(claim("data.series.id", name));
  for (const std::string& name : TimeColumns(series)) {
    MUSTER_RETURN_IF_ERROR(claim("data.series.time", name));
  }
  for (const std::string& name : data.ignore()) MUSTER_RETURN_IF_ERROR(claim("data.ignore", name));
  std::vector<std::string> attributes;
  for (const auto& [key, names] : AttributeLists(data)) {
    for (const std::string& name : *names)
      MUSTER_RETURN_IF_ERROR(claim(key, attributes.emplace_back(name)));
  }
  for (const std::string& name : data.categorical()) {
    if (std::ranges::count(attributes, name) > 0) continue;
    return Invalid("data.categorical: \"", name, "\" is neither a covariate nor static");
  }
  return attributes;
}

namespace {

bool HasSoundCalendar(const Frequency& spacing) {
  int64_t end = 0;
  for (const Range open : spacing.open) {
    if (open.begin < std::exchange(end, open.end) || open.size() <= 0) return false;
  }
  const auto is_day = [](int day) { return day >= 1 && day <= Frequency::kLastDay; };
  return static_cast<double>(end) * spacing.count <= kWeek &&
         (end == 0 || spacing.unit == Frequency::Unit::kSecond) &&
         std::ranges::all_of(spacing.month_days, is_day) &&
         std::ranges::is_sorted(spacing.month_days);
}

}  // namespace

bool DescribesForecaster(const v1::JobSpec& spec, const v1::Schema& schema) {
  const v1::DataSpec& data = spec.data();
  const v1::SeriesSchema& series = schema.series();
  const auto positive = [](double number) { return number > 0 && std::isfinite(number); };
  const std::unique_ptr<ModelRules> rules = RulesOf(spec);
  bool sound = spec.model().has_context_length() && spec.model().has_scale_length() &&
               data.series().has_season() && positive(series.spread()) &&
               positive(schema.target().scale()) && rules != nullptr &&
               rules->IsFitted(spec.model()) &&
               (!series.has_count_unit() || positive(series.count_unit())) &&
               series.spikes() >= 0 && HasSoundCalendar(SpacingOf(data.series(), series)) &&
               std::ranges::all_of(series.cycles(), positive) &&
               (series.dated() ? data.series().has_frequency() : positive(series.step())) &&
               series.past_covariates() == data.past_covariates_size() &&
               series.future_covariates() == data.future_covariates_size();
  int f = 0;
  for (const auto& [key, names] : AttributeLists(data)) {
    for (const std::string& name : *names) {
      sound = sound && f < schema.features_size() && schema.features(f).column() == name &&
              (!schema.features(f).embedded() || key == "data.static");
      ++f;
    }
  }
  return sound && f == schema.features_size();
}

}  // namespace muster
