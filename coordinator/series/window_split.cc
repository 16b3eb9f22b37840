#include "coordinator/series/window_split.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/wording.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"
#include "core/wire/series.h"

namespace muster {
namespace {

// The points that a partial window has before it, if its series is twice as long.
constexpr int64_t kLeastHistory = 4;

// Builds one split, a series at a time: its origins, its index of series, and its dataset of
// points.
class SplitWriter {
 public:
  SplitWriter(const WindowSplitter& splitter, std::string name)
      : splitter_(splitter), spec_(splitter.spec), name_(std::move(name)) {
    for (size_t a = 0; const Attribute& attribute : splitter.format.attributes) {
      absl::flat_hash_map<std::string, float> slot_of;
      float slot = 0;
      for (const std::string& word : spec_.schema.features[a++].categories) {
        slot_of.emplace(WithPlainSpaces(word), slot++);
      }
      std::vector<float>& slots = slots_.emplace_back();
      for (const std::string& word : attribute.categories.words()) {
        slots.push_back(slot_of.contains(word) ? slot_of.at(word) : -1);
      }
    }
  }

  // Adds a series. `origins` ascend, and lie among the `part`'s points. Without any, the series is
  // left out.
  absl::Status Add(const SeriesPart& part, std::vector<int64_t> origins, double seasonal_error) {
    if (origins.empty()) return absl::OkStatus();
    MUSTER_RETURN_IF_ERROR(CheckCounts(part));
    const Series& series = *part.series;
    SeriesEntry& entry =
        index_.emplace_back(SeriesEntry{.name = *part.name,
                                        .rows = {rows_, rows_ + part.points.size()},
                                        .timeline = series.timeline,
                                        .first = part.points.begin,
                                        .seasonal_error = seasonal_error});
    for (size_t a = spec_.covariates(); const double value : series.statics) {
      entry.statics.push_back(Encode(a++, value));
    }
    for (int64_t& origin : origins) origin += rows_ - part.points.begin;
    origins_.push_back(std::move(origins));
    parts_.push_back(part);
    rows_ = entry.rows.end;
    return absl::OkStatus();
  }

  size_t size() const { return parts_.size(); }

  absl::StatusOr<v1::Split> Finish() {
    Selection selection = Selection::None(rows_);
    for (const std::vector<int64_t>& own : std::exchange(origins_, {})) {
      for (const int64_t origin : own) selection.Add(origin);
    }
    v1::Split split;
    *split.mutable_ledger() = ToMessage(selection.Sum());
    PreparedJob& job = splitter_.job;
    split.set_selection(Digest(job.blobs.emplace_back(EncodeSelection(selection))));
    split.set_series(Digest(job.blobs.emplace_back(EncodeSeriesIndex(index_))));
    MUSTER_ASSIGN_OR_RETURN(*split.mutable_dataset(), StorePoints());
    for (const auto& [column, word] : unseen_) {
      job.notices.push_back(absl::StrCat(name_, ": column \"", column,
                                         "\" has a category that training never saw, such as ",
                                         Quoted(word)));
    }
    return split;
  }

 private:
  absl::Status CheckCounts(const SeriesPart& part) const {
    // Only a head that the user asked for needs counts. One that was chosen from the data has a
    // count unit, and takes any value.
    const bool strict = spec_.counts && !splitter_.job.plan.schema().series().has_count_unit();
    for (int64_t at = part.points.begin; strict && at < part.points.end; ++at) {
      const double value = part.series->TargetAt(at);
      if (std::isnan(value) || (value >= 0 && value == std::floor(value))) continue;
      return Invalid("model.distribution: negative_binomial is for counts, but series ",
                     Quoted(*part.name), " is ", value, " at ",
                     TimeText(part.series->timeline.TimeOf(at), spec_.dated),
                     value > 0 ? ", perhaps as the mean of several rows" : "");
    }
    return absl::OkStatus();
  }

  float Encode(size_t attribute, double value) {
    const Feature& feature = spec_.schema.features[attribute];
    if (std::isnan(value)) return static_cast<float>(value);
    if (!feature.categorical()) return std::clamp(feature.Scaled(value), -1e30F, 1e30F);
    const auto code = static_cast<size_t>(value);
    if (slots_[attribute][code] < 0) {
      unseen_.emplace(feature.column,
                      splitter_.format.attributes[attribute].categories.words()[code]);
    }
    return slots_[attribute][code];
  }

  void Append(const Series& series, Range points, Block& block) {
    for (size_t c = 0; c < block.columns.size(); ++c) {
      std::vector<double>& numbers = block.columns[c].numbers;
      for (int64_t at = points.begin; at < points.end; ++at) {
        numbers.push_back(c == 0 ? series.TargetAt(at)
                                 : Encode(c - 1, series.CovariateAt(c - 1, at)));
      }
    }
    block.rows.end += points.size();
  }

  // Stores the points as a dataset, and returns its id, which is empty in a dry run.
  absl::StatusOr<std::string> StorePoints() {
    if (splitter_.store == nullptr) return "";
    std::vector<Column> columns = {{spec_.schema.target.column, ColumnType::kNumber}};
    for (int c = 0; c < spec_.covariates(); ++c) {
      columns.push_back({spec_.schema.features[c].column, ColumnType::kNumber});
    }
    MUSTER_ASSIGN_OR_RETURN(const auto draft, splitter_.store->NewDraft());
    v1::Manifest manifest;
    const int64_t block_rows = kValuesPerBlock / std::ssize(columns);
    Block block{.columns = std::vector<BlockColumn>(columns.size())};
    for (const SeriesPart& part : parts_) {
      for (Range points{0, part.points.begin}; points.end < part.points.end;) {
        points = {points.end,
                  std::min(part.points.end, points.end + block_rows - block.rows.size())};
        Append(*part.series, points, block);
        if (block.rows.size() < block_rows && block.rows.end < rows_) continue;
        MUSTER_RETURN_IF_ERROR(draft->Append(EncodeBlock(block, manifest)));
      }
    }
    for (const Column& column : columns) *manifest.add_columns() = ToMessage(column);
    MUSTER_ASSIGN_OR_RETURN(std::string id, draft->Commit(manifest.SerializeAsString()));
    splitter_.job.pins.push_back(splitter_.store->AcquirePin(id));
    return id;
  }

  const WindowSplitter& splitter_;
  const WindowSpec& spec_;
  std::string name_;
  // By attribute and code: the index of the category in the schema, or -1 if training never saw it.
  std::vector<std::vector<float>> slots_;
  std::map<std::string, std::string> unseen_;
  std::vector<SeriesPart> parts_;
  std::vector<SeriesEntry> index_;
  std::vector<std::vector<int64_t>> origins_;  // For each series, as rows of the split's dataset.
  int64_t rows_ = 0;
};

// Of every `stride`th origin, returns those that have a value among the `ahead` points from there
// on, and a value among the `behind` points before.
std::vector<int64_t> UsefulOrigins(const SeriesPart& part, Range origins, int64_t stride,
                                   int64_t ahead, int64_t behind) {
  std::vector<int64_t> useful;
  useful.reserve(std::max<int64_t>(0, origins.size() / stride + 1));
  int64_t previous = part.points.begin;
  int64_t next = part.points.begin;
  for (int64_t origin = origins.begin; origin < origins.end; origin += stride) {
    for (; next < part.points.end; ++next) {
      if (std::isnan(part.series->TargetAt(next))) continue;
      if (next >= origin) break;
      previous = next;
    }
    if (next < std::min(part.points.end, origin + ahead) && origin - previous <= behind) {
      useful.push_back(origin);
    }
  }
  return useful;
}

// The first point that the windows from `origin` on may read.
int64_t FirstRead(const WindowSpec& spec, const Series& series, int64_t origin) {
  int64_t latest = origin - 1;
  while (std::isnan(series.TargetAt(latest))) --latest;
  return std::max(series.Observed().begin, std::min(latest, origin - spec.Lookback()));
}

// The mean absolute error of the seasonal naive forecast before `end`, which scales MASE. Without
// two values a season apart, it is the naive forecast's error, and failing that 0.
double SeasonalError(const Series& series, int season, int64_t end) {
  double sum = 0;
  double count = 0;
  for (int64_t at = series.first + season; at < end; ++at) {
    const double error = std::abs(series.TargetAt(at) - series.TargetAt(at - season));
    sum += std::isnan(error) ? 0 : error;
    count += std::isnan(error) ? 0 : 1;
  }
  if (count > 0) return sum / count;
  return season > 1 ? SeasonalError(series, 1, end) : 0;
}

}  // namespace

absl::StatusOr<v1::Split> WindowSplitter::ForTraining(std::span<const SeriesPart> parts) const {
  SplitWriter writer(*this, "the training data");
  const WindowShape shape = spec.TrainingShape();
  const bool own_scale = spec.scale_length > 0;
  const int64_t history = std::max(shape.lead + 1, own_scale ? spec.context : 1);
  int64_t short_series = 0;
  for (const SeriesPart& part : parts) {
    const Range points = part.points;
    Range origins{points.begin + history, points.end - shape.ahead() + 1};
    if (spec.partial) {
      origins = {points.begin + std::clamp<int64_t>(points.size() / 2, 1, kLeastHistory),
                 points.end};
    } else if (origins.size() <= 0) {
      ++short_series;
      origins.begin = std::max(
          origins.end - 1, points.begin + std::max<int64_t>(1, own_scale ? points.size() / 2 : 1));
      origins.end = origins.begin + 1;
    }
    MUSTER_RETURN_IF_ERROR(writer.Add(
        part,
        UsefulOrigins(part, origins, 1, shape.ahead(), own_scale ? spec.scale_length : INT64_MAX),
        0));
  }
  if (writer.size() == 0) return Invalid("data.train: no series has two values to learn from");
  if (short_series > 0) {
    job.notices.push_back(absl::StrCat(short_series, " of the ", parts.size(),
                                       " training series are shorter than a window's ",
                                       history + shape.ahead(), " points, and give one at most"));
  }
  return writer.Finish();
}

absl::StatusOr<v1::Split> WindowSplitter::ForBacktest(std::span<const SeriesPart> parts,
                                                      size_t all_series, int64_t stride,
                                                      const std::string& name) const {
  SplitWriter writer(*this, name);
  const v1::SeriesSpec& given = job.plan.spec().data().series();
  const int mase_season = given.has_mase_season() ? given.mase_season() : spec.season;
  int64_t young = 0;
  for (SeriesPart part : parts) {
    const int64_t start = part.series->Observed().begin;
    Range origins = part.points;
    // A series that begins here keeps some of its points as their context.
    if (origins.begin <= start) {
      origins.begin = start + std::clamp<int64_t>((origins.end - start) / 2, 1, spec.context);
    }
    if (origins.size() <= 0) continue;
    young += origins.begin - start < std::max(spec.context, 2 * spec.season) ? 1 : 0;
    part.points.begin = FirstRead(spec, *part.series, origins.begin);
    MUSTER_RETURN_IF_ERROR(writer.Add(part,
                                      UsefulOrigins(part, origins, stride, spec.horizon, INT64_MAX),
                                      SeasonalError(*part.series, mase_season, origins.begin)));
  }
  if (writer.size() == 0) return v1::Split();
  if (writer.size() < all_series) {
    job.notices.push_back(absl::StrCat(name, ": ", "there is no point to score in ",
                                       all_series - writer.size(), " of the ", all_series,
                                       " series"));
  }
  if (young > 0) {
    job.notices.push_back(absl::StrCat(
        name, ": in ", young,
        " series, under two seasons or a context come before the first forecast, so "
        "that and the mase rest on little",
        job.plan.kind() == v1::JOB_KIND_TRAIN ? "" : ". Give what came before with --history."));
  }
  return writer.Finish();
}

absl::StatusOr<v1::Split> WindowSplitter::ForPrediction(const SeriesSet& series) const {
  SplitWriter writer(*this, "the data");
  const auto is_short = [&](const auto& entry) {
    return entry.second.Observed().size() < spec.LongestLag();
  };
  if (const int64_t count = std::ranges::count_if(series, is_short); count > 0) {
    job.notices.push_back(
        absl::StrCat("the model looks back ", spec.LongestLag(), " points, and ", count, " of the ",
                     series.size(), " series ", count == 1 ? "has" : "have", " fewer, such as ",
                     Quoted(std::ranges::find_if(series, is_short)->first),
                     ". Their forecasts may be poor; give more history if there is any."));
  }
  std::map<std::string, int64_t> missing;
  for (const auto& [name, own] : series) {
    const int64_t origin = own.Observed().end;
    for (int c = spec.past_covariates; c < spec.covariates(); ++c) {
      const Feature& feature = spec.schema.features[c];
      for (int64_t at = origin; at < origin + spec.horizon; ++at) {
        if (!std::isnan(own.CovariateAt(c, at))) continue;
        ++missing[feature.column];
        // A gap is no mistake in a column that had gaps in training, if its row is there.
        if (feature.flag_missing && at < own.Held().end) continue;
        return Invalid("data.test: series ", Quoted(name), " has no \"", feature.column, "\" at ",
                       TimeText(own.timeline.TimeOf(at), spec.dated),
                       ". A future covariate must be given for the ", Count(spec.horizon, "point"),
                       " after the target's last value, in rows that leave the target empty.");
      }
    }
    MUSTER_RETURN_IF_ERROR(writer.Add(
        {&name, &own, {FirstRead(spec, own, origin), origin + spec.horizon}}, {origin}, 0));
  }
  for (const auto& [column, count] : missing) {
    job.notices.push_back(absl::StrCat("column \"", column, "\" has no value at ",
                                       Count(count, "point"),
                                       " ahead. They are taken as gaps, like those of training."));
  }
  return writer.Finish();
}

}  // namespace muster
