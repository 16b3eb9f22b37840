#include "client/predict/prediction_rows.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "core/data/softmax.h"
#include "core/series/timeline.h"
#include "core/wire/messages.h"
#include "core/wire/series.h"

namespace muster {
namespace {

absl::Status OutOfStep(std::string_view unit, int64_t done) {
  return absl::DataLossError(absl::StrCat("the predictions do not go on from ", unit, " ", done));
}

// Writes a row for each input row: its kept columns, the prediction, and any class probabilities.
class TableRows : public PredictionRows {
 public:
  TableRows(Feature target, KeptColumns& kept) : target_(std::move(target)), kept_(kept) {}

  RowWriter::Layout Layout() const override {
    RowWriter::Layout layout{kept_.names(), kept_.types()};
    layout.names.emplace_back("prediction");
    if (!target_.categorical()) return layout;
    const bool numbers = target_.type == ColumnType::kNumber;
    TextType& classes =
        layout.types.emplace_back(TextType{.integers = numbers, .numbers = numbers});
    for (const std::string& name : target_.categories) {
      classes.Observe(name);
      layout.names.push_back("p_" + name);
    }
    return layout;
  }

  absl::StatusOr<int64_t> Write(const v1::Predictions& part, RowWriter& writer) override {
    const size_t width = std::max<size_t>(1, target_.categories.size());
    if (part.first_row() != rows_ || part.outputs().size() % width != 0)
      return OutOfStep("row", rows_);
    std::vector<std::string> texts;
    std::vector<double> numbers(width);
    for (std::span<const float> rest(part.outputs()); !rest.empty(); rest = rest.subspan(width)) {
      const std::span<const float> outputs = rest.first(width);
      MUSTER_RETURN_IF_ERROR(kept_.ReadRow(texts));
      if (target_.categorical()) {
        texts.push_back(target_.categories[LikeliestClass(outputs)]);
        Softmax(outputs, numbers);
      } else {
        numbers.front() = outputs.front() * target_.scale + target_.center;
      }
      MUSTER_RETURN_IF_ERROR(writer.Write(texts, numbers));
      ++rows_;
    }
    return rows_ - part.first_row();
  }

 private:
  Feature target_;
  KeptColumns& kept_;
  int64_t rows_ = 0;
};

// Writes a row for each input row of a model with several targets: its kept columns, and each
// target's number, or its label and then its probability.
class MultiTargetRows : public PredictionRows {
 public:
  MultiTargetRows(Schema schema, bool labels, KeptColumns& kept)
      : schema_(std::move(schema)), labels_(labels), kept_(kept) {}

  RowWriter::Layout Layout() const override {
    RowWriter::Layout layout{kept_.names(), kept_.types()};
    const auto add = [&](const char* prefix) {
      for (const Feature& part : schema_.targets) {
        for (int element = 0; element < part.width; ++element) {
          layout.names.push_back(part.type == ColumnType::kList
                                     ? absl::StrCat(prefix, part.column, "_", element)
                                     : prefix + part.column);
        }
      }
    };
    add("prediction_");
    if (labels_) layout.types.resize(layout.names.size(), {.integers = true, .numbers = true});
    if (labels_) add("p_");
    return layout;
  }

  absl::StatusOr<int64_t> Write(const v1::Predictions& part, RowWriter& writer) override {
    const std::vector<const Feature*> scalers = schema_.TargetScalers();
    const size_t width = scalers.size();
    if (part.first_row() != rows_ || part.outputs().size() % width != 0)
      return OutOfStep("row", rows_);
    std::vector<std::string> texts;
    std::vector<double> numbers(width);
    for (std::span<const float> rest(part.outputs()); !rest.empty(); rest = rest.subspan(width)) {
      MUSTER_RETURN_IF_ERROR(kept_.ReadRow(texts));
      for (size_t i = 0; i < width; ++i) {
        const double output = rest[i];
        if (labels_) texts.emplace_back(output > 0 ? "1" : "0");
        numbers[i] =
            labels_ ? 1 / (1 + std::exp(-output)) : output * scalers[i]->scale + scalers[i]->center;
      }
      MUSTER_RETURN_IF_ERROR(writer.Write(texts, numbers));
      ++rows_;
    }
    return rows_ - part.first_row();
  }

 private:
  Schema schema_;
  bool labels_;
  KeptColumns& kept_;
  int64_t rows_ = 0;
};

// Writes a row for each input row: its kept columns, and the shape and the values of whatever a
// user's model returns for it.
class TensorRows : public PredictionRows {
 public:
  explicit TensorRows(KeptColumns& kept) : kept_(kept) {}

  RowWriter::Layout Layout() const override {
    RowWriter::Layout layout{kept_.names(), kept_.types(), /*list=*/true};
    layout.names.insert(layout.names.end(), {"shape", "prediction"});
    layout.types.push_back({.integers = false, .numbers = false});
    return layout;
  }

  absl::StatusOr<int64_t> Write(const v1::Predictions& part, RowWriter& writer) override {
    size_t width = 1;
    for (const int64_t side : part.shape()) width *= side;
    if (part.first_row() != rows_ || width == 0 || part.outputs().size() % width != 0)
      return OutOfStep("row", rows_);
    std::vector<std::string> texts;
    std::vector<double> numbers;
    for (std::span<const float> rest(part.outputs()); !rest.empty(); rest = rest.subspan(width)) {
      MUSTER_RETURN_IF_ERROR(kept_.ReadRow(texts));
      texts.push_back(absl::StrCat("[", absl::StrJoin(part.shape(), ","), "]"));
      numbers.assign(rest.data(), rest.data() + width);
      MUSTER_RETURN_IF_ERROR(writer.Write(texts, numbers));
      ++rows_;
    }
    return rows_ - part.first_row();
  }

 private:
  KeptColumns& kept_;
  int64_t rows_ = 0;
};

// Writes a row for each series and forecast time: its ids, the time, the mean and the quantiles.
class ForecastRows : public PredictionRows {
 public:
  explicit ForecastRows(const v1::TrainedModel& model)
      : dated_(model.schema().series().dated()),
        local_(model.schema().series().local()),
        digits_(model.schema().series().time_unit()),
        ids_(model.spec().data().series().id_columns().begin(),
             model.spec().data().series().id_columns().end()),
        clock_(dated_ &&
               SpacingOf(model.spec().data().series(), model.schema().series()).Seconds() < kDay),
        levels_(model.spec().model().quantiles().begin(), model.spec().model().quantiles().end()) {}

  RowWriter::Layout Layout() const override {
    const TextType text{.integers = false, .numbers = false};
    const bool numbers = !dated_ || InDigits();
    RowWriter::Layout layout{{"series"}, {text}};
    for (const std::string& id : ids_) {
      const bool taken = id == "series" || id == "time" || id == "mean";
      layout.names.push_back(taken ? "id_" + id : id);
      layout.types.push_back(text);
    }
    layout.names.insert(layout.names.end(), {"time", "mean"});
    layout.types.push_back(
        {.integers = InDigits(), .numbers = numbers, .times = !numbers, .local = local_});
    for (const double level : levels_) layout.names.push_back("q" + CategoryName(level));
    return layout;
  }

  absl::StatusOr<int64_t> Write(const v1::Predictions& part, RowWriter& writer) override {
    if (part.first_row() != series_) return OutOfStep("series", series_);
    const size_t width = 1 + levels_.size();
    int64_t rows = 0;
    for (const v1::Forecast& forecast : part.forecasts()) {
      std::span<const double> values(forecast.values());
      if (values.size() != forecast.times().size() * width) return OutOfStep("series", series_);
      std::vector<std::string> texts = SplitIds(forecast.series());
      texts.resize(ids_.size() + 1);
      texts.insert(texts.begin(), forecast.series());
      for (const double time : forecast.times()) {
        texts.back() = TextOf(time);
        MUSTER_RETURN_IF_ERROR(writer.Write(texts, values.first(width)));
        values = values.subspan(width);
        ++rows;
      }
      ++series_;
    }
    return rows;
  }

 private:
  // Whether times are weeks or quarters that came as digits, such as 202401. They are written in
  // that form too, since few people could tell them from a date.
  bool InDigits() const { return digits_ == "yyyyww" || digits_ == "yyyyq"; }

  // Formats a time. All times of a file have one form, which readers such as pandas insist on.
  std::string TextOf(double time) const {
    if (InDigits()) {
      const absl::Time at = absl::FromUnixSeconds(std::llround(time));
      if (digits_ == "yyyyww") return absl::FormatTime("%G%V", at, absl::UTCTimeZone());
      const absl::CivilMonth month = absl::ToCivilMonth(at, absl::UTCTimeZone());
      return absl::StrCat(month.year(), (month.month() + 2) / 3);
    }
    std::string text = TimeText(time, dated_);
    if (clock_ && !text.ends_with('Z')) text += "T00:00:00Z";
    if (local_ && text.ends_with('Z')) text.pop_back();
    return text;
  }

  bool dated_;
  bool local_;                    // Whether times are local, with no zone.
  std::string digits_;            // The unit of the training source's times.
  std::vector<std::string> ids_;  // The id columns, if a series has several.
  bool clock_;                    // Whether midnight is written out.
  std::vector<double> levels_;
  int64_t series_ = 0;
};

}  // namespace

std::unique_ptr<PredictionRows> PredictionRows::For(const v1::TrainedModel& model,
                                                    KeptColumns& kept) {
  if (model.schema().has_series()) return std::make_unique<ForecastRows>(model);
  if (model.schema().raw_output()) return std::make_unique<TensorRows>(kept);
  Schema schema = FromMessage(model.schema());
  if (schema.targets.empty()) return std::make_unique<TableRows>(std::move(schema.target), kept);
  const bool labels = model.spec().data().task() == "classification";
  return std::make_unique<MultiTargetRows>(std::move(schema), labels, kept);
}

}  // namespace muster
