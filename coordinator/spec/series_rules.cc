#include "coordinator/spec/series_rules.h"

#include <algorithm>
#include <map>

#include "coordinator/series/time_units.h"
#include "core/base/limits.h"
#include "core/wire/series.h"

namespace muster {
namespace {

constexpr int kMaxLength = 10'000;
constexpr int kMaxLag = 1'000'000;
constexpr int kMaxLags = 1000;
constexpr int kMaxHidden = 4096;
constexpr int kMaxLayers = 32;
constexpr int kMaxPaths = 10'000;
constexpr int64_t kMaxWindowValues = int64_t{1} << 24;

using Names = google::protobuf::RepeatedPtrField<std::string>;

std::vector<std::pair<std::string_view, const Names*>> AttributeLists(const v1::DataSpec& data) {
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
}

void ResolveDistribution(v1::ModelSpec& model, Rules& rules) {
  if (model.has_distribution()) {
    rules.OneOf("model.distribution", model.distribution(),
                {"student_t", "normal", "negative_binomial"});
  }
  if (!model.has_paths()) model.set_paths(100);
  rules.Between("model.paths", model.paths(), 1, kMaxPaths);
  if (model.quantiles().empty()) {
    for (const double level : {0.1, 0.5, 0.9}) model.add_quantiles(level);
  }
  rules.Require(model.quantiles_size() <= 999, "model.quantiles", "has over 999 levels");
  std::ranges::sort(*model.mutable_lags());
  rules.Require(model.lags_size() <= kMaxLags, "model.lags", "has over ", kMaxLags, " lags");
  for (const int lag : model.lags()) rules.Between("model.lags", lag, 1, kMaxLag);
  rules.Require(std::ranges::adjacent_find(model.lags()) == model.lags().end(), "model.lags",
                "lists a lag twice");
  for (const double level : model.quantiles()) {
    rules.Require(level > 0 && level < 1, "model.quantiles", "must be above 0 and below 1, not ",
                  level);
    rules.Require(std::ranges::count(model.quantiles(), level) <= 1, "model.quantiles", "lists ",
                  level, " twice");
  }
}

void ResolveForecaster(v1::ModelSpec& model, Rules& rules) {
  if (!model.has_type()) model.set_type("deepar");
  rules.Require(model.type() != "mlp" && model.type() != "linear", "model.type", model.type(),
                " is for tables. For series, choose rnn or deepar.");
  rules.OneOf("model.type", model.type(), {"rnn", "deepar"});
  const bool deepar = model.type() == "deepar";
  rules.OnlyFor("model.activation", model.has_activation(), false, "type: mlp");
  rules.OnlyFor("model.training_length", model.has_training_length(), !deepar, "type: rnn");
  for (const auto& [key, set] :
       {std::pair("model.distribution", model.has_distribution()),
        std::pair("model.lags", !model.lags().empty()), std::pair("model.paths", model.has_paths()),
        std::pair("model.quantiles", !model.quantiles().empty())}) {
    rules.OnlyFor(key, set, deepar, "type: deepar");
  }
  rules.Require(model.has_prediction_length(), "model.prediction_length",
                "is required: the number of points that a forecast has");
  rules.Between("model.prediction_length", model.prediction_length(), 1, kMaxLength);
  if (model.has_context_length())
    rules.Between("model.context_length", model.context_length(), 1, kMaxLength);
  if (model.has_training_length()) {
    rules.Between("model.training_length", model.training_length(), 1, int64_t{2} * kMaxLength);
  }
  if (!deepar && !model.has_scale_length()) model.set_scale_length(0);
  rules.Between("model.scale_length", model.scale_length(), 0, kMaxLag);
  if (!model.has_cell()) model.set_cell("lstm");
  rules.OneOf("model.cell", model.cell(), {"rnn", "lstm", "gru"});
  if (model.hidden().empty()) model.add_hidden(deepar ? 40 : 32);
  rules.Require(model.hidden_size() == 1, "model.hidden",
                "is one number for a forecaster. For more layers of that width, set model.layers.");
  rules.Between("model.hidden", model.hidden(0), 1, kMaxHidden);
  if (!model.has_layers()) model.set_layers(deepar ? 2 : 1);
  rules.Between("model.layers", model.layers(), 1, kMaxLayers);
  if (!model.has_dropout()) model.set_dropout(deepar ? 0.1 : 0);
  rules.BelowOne("model.dropout", static_cast<float>(model.dropout()));
  if (deepar) ResolveDistribution(model, rules);
}

void ResolveTraining(const v1::ModelSpec& model, v1::TrainSpec& train, Rules& rules) {
  if (model.type() == "rnn") {
    if (!train.has_loss()) train.set_loss("mse");
    rules.OneOf("train.loss", train.loss(), {"mse", "mae", "huber"});
    return;
  }
  rules.Require(!train.has_loss(), "train.loss",
                "does not apply to deepar, whose loss is that of model.distribution");
  if (!train.optimizer().has_lr()) train.mutable_optimizer()->set_lr(0.003);
  if (!train.has_clip_norm()) train.set_clip_norm(10);
  if (train.has_scheduler()) return;
  train.mutable_scheduler()->set_type("cosine");
  train.mutable_scheduler()->set_per("step");
}

}  // namespace

void ResolveForecast(v1::JobSpec& spec, Rules& rules) {
  ResolveSeries(*spec.mutable_data(), rules);
  ResolveForecaster(*spec.mutable_model(), rules);
  ResolveTraining(spec.model(), *spec.mutable_train(), rules);
}

void RefuseForecastKeys(const v1::JobSpec& spec, Rules& rules) {
  for (const auto& [key, names] : AttributeLists(spec.data())) {
    rules.OnlyFor(key, !names->empty(), false, "data.series");
  }
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::ModelSpec::GetReflection()->ListFields(spec.model(), &fields);
  for (const auto* field : fields) {
    rules.OnlyFor(absl::StrCat("model.", field->name()),
                  field->number() >= v1::ModelSpec::kPredictionLengthFieldNumber &&
                      field->number() <= v1::ModelSpec::kQuantilesFieldNumber,
                  false, "type: rnn or deepar");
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
    // An id may be learned from, as a category.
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

absl::Status CheckForecasterSize(const v1::ModelSpec& model, const WindowSpec& windows) {
  const InputShape shape = windows.schema.Shape();
  const int64_t inputs = windows.Inputs() + shape.embedded_inputs();
  const int64_t steps = std::max(windows.training_steps, windows.ForecastShape().steps);
  if (steps * inputs > kMaxWindowValues ||
      int64_t{windows.horizon} * model.paths() > kMaxWindowValues) {
    return Invalid("model.prediction_length: a window's inputs, or its paths, have over ",
                   kMaxWindowValues, " values, which is the limit");
  }
  const int64_t hidden = model.hidden(0);
  const int64_t parameters = 4 * hidden * (inputs + (2 * model.layers() - 1) * hidden) +
                             int64_t{shape.embedded_slots} * kEmbeddingSize;
  if (parameters <= kMaxParameters) return absl::OkStatus();
  return Invalid("model.hidden: gives about ", parameters, " parameters; the limit is ",
                 kMaxParameters);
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
  bool sound = spec.model().has_context_length() && spec.model().has_scale_length() &&
               data.series().has_season() && positive(series.spread()) &&
               positive(schema.target().scale()) &&
               (spec.model().type() == "rnn" || spec.model().has_distribution()) &&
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
