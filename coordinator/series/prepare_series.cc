#include "coordinator/series/prepare_series.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "coordinator/series/fit_series.h"
#include "coordinator/series/own_validation.h"
#include "coordinator/series/series_reader.h"
#include "coordinator/series/window_split.h"
#include "coordinator/spec/model_rules.h"
#include "coordinator/table/holdout.h"
#include "core/base/wording.h"
#include "core/series/time_units.h"
#include "core/wire/search.h"
#include "core/wire/series.h"

namespace muster {
namespace {

using Parts = std::vector<SeriesPart>;

bool IsSplit(const v1::DataPart& part) {
  return part.has_last() || part.has_after() || part.has_fraction();
}

void DropEmpty(Parts& parts) {
  std::erase_if(parts, [](const SeriesPart& part) { return part.points.size() <= 0; });
}

// Moves the points from the time `from` on out of `rest`, and returns them. With `periods`, a point
// stands for all the time up to the next, and is taken if any of that is. `in_utc` says whether
// `from` is in UTC or local time, and is empty if it is in the grid's time.
Parts TakeFrom(double from, std::optional<bool> in_utc, bool periods, Parts& rest) {
  Parts taken = rest;
  for (size_t s = 0; s < rest.size(); ++s) {
    const Timeline& timeline = rest[s].series->timeline;
    const Range all = rest[s].points;
    const double time = in_utc ? rest[s].series->zone.OnGrid(from, *in_utc) : from;
    const double within = std::clamp(time, timeline.TimeOf(all.begin), timeline.TimeOf(all.end));
    rest[s].points.end = taken[s].points.begin =
        periods ? timeline.Floor(within) : timeline.Ceiling(within);
  }
  DropEmpty(taken);
  DropEmpty(rest);
  return taken;
}

// Whether `more` begins with the first `count` values of `series`, and they vary too much for that
// to be chance.
bool Repeats(const Series& more, const Series& series, int64_t count) {
  const auto alike = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  const auto earlier = std::span(series.target).first(count);
  const auto changes =
      std::transform_reduce(earlier.begin() + 1, earlier.end(), earlier.begin(), int64_t{0},
                            std::plus(), [&](double a, double b) { return alike(a, b) ? 0 : 1; });
  return changes >= 8 && std::ranges::equal(earlier, more.target | std::views::take(count), alike);
}

// Overwrites and extends `series` with the points of `more` from the position `from` on.
void Continue(const Series& more, int64_t from, Series& series) {
  series.GrowTo(more.Held().end, more.covariates.size());
  series.zone.offsets.insert(more.zone.offsets.begin(), more.zone.offsets.end());
  for (int64_t at = std::max(from, more.first); at < more.Held().end; ++at) {
    const auto copy = [&](const auto& given, auto& own) {
      if (!std::isnan(given[at - more.first])) own[at - series.first] = given[at - more.first];
    };
    copy(more.target, series.target);
    for (size_t c = 0; c < more.covariates.size(); ++c)
      copy(more.covariates[c], series.covariates[c]);
  }
}

bool ShareAnyPoint(const Parts& some, const Parts& others) {
  absl::flat_hash_map<const Series*, Range> ranges;
  for (const SeriesPart& part : some) ranges[part.series] = part.points;
  return std::ranges::any_of(others, [&](const SeriesPart& part) {
    const Range range = ranges[part.series];
    return std::max(range.begin, part.points.begin) < std::min(range.end, part.points.end);
  });
}

// The working state of one call of PrepareSeries. It owns the series, and borrows the rest.
class SeriesPreparer {
 public:
  SeriesPreparer(DatasetStore& datasets, const StoredDataset::Gone& gone, bool dry_run,
                 PreparedJob& job)
      : datasets_(datasets),
        gone_(gone),
        job_(job),
        splitter_{windows_, format_, dry_run ? nullptr : &datasets, job} {}

  absl::Status PrepareTraining() {
    MUSTER_ASSIGN_OR_RETURN(series_, Read("data.train", data_.train(), "the training data"));
    Parts train = Whole();
    // The test comes first, so that adding a validation split does not change its points.
    Parts test;
    Parts validation;
    if (!data_.test().has_dataset()) {
      MUSTER_ASSIGN_OR_RETURN(test, HoldOut("data.test", data_.test(), train));
    }
    const bool chooses = plan_.spec().has_search() && !plan_.base().data().has_validation();
    if (chooses)
      *data_.mutable_validation() =
          ChooseValidation(train, plan_.spec().model().prediction_length());
    MUSTER_ASSIGN_OR_RETURN(validation, HoldOut("data.validation", data_.validation(), train));
    if (train.size() < series_.size()) {
      job_.notices.push_back(
          absl::StrCat(series_.size() - train.size(), " of the ", series_.size(),
                       " series are wholly held out, and so not trained on",
                       MakesEnsemble(plan_.spec().search()) ? " before the validation" : ""));
    }
    const double seen_until = plan_.schema().series().trained_until();
    MUSTER_RETURN_IF_ERROR(FitSchema(train));
    MUSTER_RETURN_IF_ERROR(SetWindows());
    MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_train(), splitter_.ForTraining(train));

    if (data_.validation().has_dataset()) {
      MUSTER_ASSIGN_OR_RETURN(validation,
                              Extend("data.validation", data_.validation(), "the validation data"));
    }
    if (data_.has_validation()) MUSTER_RETURN_IF_ERROR(PrepareValidation(validation, chooses));
    if (data_.test().has_dataset()) {
      MUSTER_ASSIGN_OR_RETURN(test, ReadTest(validation));
    }
    if (plan_.spec().train().has_init_from()) NoteSeenTime(seen_until, test);
    if (MakesEnsemble(plan_.spec().search()))
      MUSTER_RETURN_IF_ERROR(PrepareRefit(JoinForRefit(train, validation, test)));
    return data_.has_test() ? PrepareTest("the test data", test) : absl::OkStatus();
  }

  absl::Status PrepareInference() {
    MUSTER_RETURN_IF_ERROR(SetWindows());
    Parts test;
    if (data_.has_train()) {
      MUSTER_ASSIGN_OR_RETURN(series_, Read("data.train", data_.train(), "the history"));
      Whole();
      MUSTER_ASSIGN_OR_RETURN(test, Extend("data.test", data_.test(), "the data"));
    } else {
      MUSTER_ASSIGN_OR_RETURN(series_, Read("data.test", data_.test(), "the data"));
      test = Whole();
    }
    if (plan_.kind() == v1::JOB_KIND_PREDICT) {
      MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_test(), splitter_.ForPrediction(series_));
      return absl::OkStatus();
    }
    MUSTER_RETURN_IF_ERROR(KeepTestTail(test));
    ExcludeTrainingPeriod(test);
    return PrepareTest("the data", test);
  }

 private:
  absl::StatusOr<SeriesSet> Read(const std::string& key, const v1::DataPart& part,
                                 const std::string& name) {
    absl::StatusOr<StoredDataset> dataset = StoredDataset::Open(datasets_, part.dataset(), gone_);
    MUSTER_RETURN_IF_ERROR(At(key, dataset.status()));
    job_.pins.push_back(dataset->pin());
    absl::StatusOr<ReadSeriesResult> read =
        ReadSeries({*dataset, data_, format_, series_, name, job_.notices, memory_});
    MUSTER_RETURN_IF_ERROR(At(key, read.status()));
    if (!plan_.has_series()) *plan_.mutable_series() = read->summary;
    // A forecast may be on its rows' clocks though training was not, as after London's winter.
    const auto is_local = [](const auto& entry) { return entry.second.zone.local; };
    if (plan_.kind() == v1::JOB_KIND_PREDICT && std::ranges::any_of(read->series, is_local)) {
      plan_.mutable_schema()->mutable_series()->set_local(true);
    }
    return std::move(read->series);
  }

  // Returns all the points of the first source, and records in `ends_` where each series ends.
  Parts Whole() {
    Parts parts;
    for (const auto& [name, series] : series_) {
      ends_[name] = parts.emplace_back(SeriesPart{&name, &series, series.Observed()}).points.end;
    }
    return parts;
  }

  // Fits a new schema. A trained model's schema is kept, except that `trained_until` and
  // `nonnegative` take in the new training points.
  absl::Status FitSchema(const Parts& train) {
    if (!plan_.has_schema()) {
      const std::unique_ptr<ModelRules> rules = RulesOf(plan_.spec());
      v1::ModelSpec& model = *plan_.mutable_spec()->mutable_model();
      const TrainingSeries seen =
          ResolveByFrequency(format_, train, *plan_.mutable_spec(), job_.notices);
      MUSTER_RETURN_IF_ERROR(rules->FitWindows(seen, model));
      MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_schema(),
                              FitSeriesSchema(plan_.spec(), format_, train, job_.notices));
      rules->ChooseHead(seen, model, *plan_.mutable_schema()->mutable_series(), job_.notices);
      return absl::OkStatus();
    }
    v1::SeriesSchema& kept = *plan_.mutable_schema()->mutable_series();
    for (const SeriesPart& part : train) {
      const Series& series = *part.series;
      kept.set_trained_until(
          std::max(kept.trained_until(), series.timeline.TimeOf(part.points.end - 1)));
      for (int64_t at = part.points.begin; at < part.points.end; ++at) {
        if (series.target[at - series.first] < 0) kept.set_nonnegative(false);
      }
    }
    return absl::OkStatus();
  }

  // A model that is too large is refused here, before its windows are counted.
  absl::Status SetWindows() {
    windows_ = WindowSpecOf(plan_.spec(), plan_.schema());
    return RulesOf(plan_.spec())->FitToSchema(plan_);
  }

  absl::StatusOr<double> TimeAfter(const std::string& text) const {
    const std::string& unit = plan_.series().time_unit();
    const std::optional<double> number = CategoryNumber(text);
    // A number is in the time column's own unit, unless it is a year.
    if (format_.dated && number && text.size() > 4 && !unit.empty()) {
      if (const double time = InSeconds(*number, unit); !std::isnan(time))
        return std::nextafter(time, HUGE_VAL);
    }
    return FirstAfter(
        text, {data_.series().time(), format_.dated ? ColumnType::kTime : ColumnType::kNumber});
  }

  // Moves the end of each series out of `rest`, as `part` asks, and returns it. Returns nothing
  // unless `part` is a split.
  absl::StatusOr<Parts> Take(const std::string& key, const v1::DataPart& part, Parts& rest) const {
    if (!IsSplit(part)) return Parts();
    if (!part.has_after()) {
      Parts taken = rest;
      for (size_t s = 0; s < rest.size(); ++s) {
        Range& points = rest[s].points;
        const auto all = static_cast<double>(rest[s].series->Observed().size());
        const int64_t count =
            part.has_last() ? part.last() : std::llround(std::ceil(part.fraction() * all));
        points.end = taken[s].points.begin = std::max(points.begin, points.end - count);
      }
      DropEmpty(rest);
      return taken;
    }
    const absl::StatusOr<double> from = TimeAfter(part.after());
    MUSTER_RETURN_IF_ERROR(At(key, from.status()));
    const std::string span = SpanOf(rest);
    Parts taken = TakeFrom(*from, HasZone(part.after()), format_.coarsened, rest);
    if (taken.empty()) return Invalid(key, ": no point is after ", part.after(), ": ", span);
    return taken;
  }

  absl::StatusOr<Parts> HoldOut(const std::string& key, const v1::DataPart& part,
                                Parts& train) const {
    const std::string span = SpanOf(train);
    MUSTER_ASSIGN_OR_RETURN(Parts taken, Take(key, part, train));
    if (train.empty()) return Invalid(key, ": leaves no point to train on: ", span);
    return taken;
  }

  // Keeps just the end of a test source, if that is asked for.
  absl::Status KeepTestTail(Parts& test) const {
    if (!IsSplit(data_.test())) return absl::OkStatus();
    MUSTER_ASSIGN_OR_RETURN(test, Take("data.test", data_.test(), test));
    return absl::OkStatus();
  }

  std::string SpanOf(const Parts& parts) const {
    double first = HUGE_VAL;
    double last = -HUGE_VAL;
    for (const SeriesPart& part : parts) {
      first = std::min(first, part.series->timeline.TimeOf(part.points.begin));
      last = std::max(last, part.series->timeline.TimeOf(part.points.end - 1));
    }
    return absl::StrCat("what is not held out yet runs from ", TimeText(first, format_.dated),
                        " to ", TimeText(last, format_.dated));
  }

  // Leaves the period that the model trained on out of a backtest. If the user chose the points, or
  // no others are left, it warns of the overlap instead.
  void ExcludeTrainingPeriod(Parts& test) {
    const bool chosen = IsSplit(data_.test()) || data_.has_train();
    const double until = plan_.schema().series().trained_until();
    const bool timed = data_.series().time() != kNone;
    Parts earlier = test;
    Parts later =
        timed ? TakeFrom(std::nextafter(until, HUGE_VAL), std::nullopt, /*periods=*/false, earlier)
              : Parts();
    if (earlier.empty() || (chosen && !timed)) return;
    const std::string end = absl::StrCat(TimeText(until, format_.dated), ", where training ended");
    if (!chosen && !later.empty()) {
      job_.notices.push_back("the backtest starts after " + end);
      test = std::move(later);
      return;
    }
    job_.notices.push_back(absl::StrCat(
        timed ? "the backtest reaches back before " + end : "the backtest covers all the data",
        ". If the model trained on those points, its scores flatter it."));
  }

  // Warns of a test that begins before the training of train.init_from's model ended.
  void NoteSeenTime(double until, const Parts& test) {
    const auto is_early = [until](const SeriesPart& part) {
      return part.series->timeline.TimeOf(part.points.begin) <= until;
    };
    if (data_.series().time() == kNone || std::ranges::none_of(test, is_early)) return;
    job_.notices.push_back(absl::StrCat("the test reaches back before ",
                                        TimeText(until, format_.dated),
                                        ", where the training of train.init_from's model ended. If "
                                        "it trained on those points, the scores flatter it."));
  }

  // Adds `more` to the series that it continues, and returns its points after the first source's.
  absl::StatusOr<Range> Join(const std::string& id, const Series& more, Series& series) {
    const int64_t end = ends_.contains(id) ? ends_.at(id) : series.first;
    if (data_.series().time() == kNone && end > series.first &&
        Repeats(more, series, end - series.first)) {
      return Invalid("series ", Quoted(id),
                     " repeats its earlier values, but without times a source continues them. To "
                     "hold out the end of one source, use {last: N}.");
    }
    for (size_t s = 0; s < more.statics.size(); ++s) {
      if (std::isnan(series.statics[s])) series.statics[s] = more.statics[s];
      if (std::isnan(more.statics[s]) || more.statics[s] == series.statics[s]) continue;
      return Invalid("column \"", format_.attributes[format_.covariates + s].column,
                     "\" is static, but changes within series ", Quoted(id));
    }
    const auto added =
        static_cast<double>(std::max<int64_t>(0, more.Held().end - series.Held().end));
    grown_ += added;
    if (IsMostlyGaps(grown_, static_cast<double>(plan_.series().points()))) {
      return Invalid("series ", Quoted(id), " goes on at ",
                     TimeText(more.timeline.TimeOf(more.first), format_.dated), ", long after ",
                     TimeText(series.timeline.TimeOf(series.Held().end - 1), format_.dated),
                     ". Fix the stray time.");
    }
    MUSTER_RETURN_IF_ERROR(memory_.Take(added, format_.covariates));
    Continue(more, end, series);
    return Range{std::max(more.Observed().begin, end), more.Observed().end};
  }

  // Adds a source that continues the series, and returns its points that are after those of the
  // first source.
  absl::StatusOr<Parts> Extend(const std::string& key, const v1::DataPart& part,
                               const std::string& name) {
    MUSTER_ASSIGN_OR_RETURN(SeriesSet more, Read(key, part, name));
    Parts added;
    int64_t overlapping = 0;
    int64_t fresh = 0;
    for (auto& [id, given] : more) {
      const Range own = given.Observed();
      const auto [entry, is_new] = series_.try_emplace(id);
      absl::StatusOr<Range> points = own;
      if (is_new) {
        entry->second = std::move(given);
        ++fresh;
      } else {
        points = Join(id, given, entry->second);
        MUSTER_RETURN_IF_ERROR(At(key, points.status()));
        overlapping += own.size() > 0 && own.begin < points->begin ? 1 : 0;
      }
      added.push_back({&entry->first, &entry->second, *points});
    }
    DropEmpty(added);
    if (added.empty() && plan_.kind() != v1::JOB_KIND_PREDICT) {
      return Invalid(key, ": has no point that is after those of ",
                     plan_.has_train() ? "data.train" : "the history",
                     ". To hold out the end of one source, use {last: N} or {after: DATE}.");
    }
    if (overlapping > 0) {
      job_.notices.push_back(
          absl::StrCat(name, ": ", overlapping,
                       " series begin before the earlier data ends, and count only from there on"));
    }
    if (fresh > 0) {
      job_.notices.push_back(
          absl::StrCat(name, ": ", fresh, " of its ", more.size(),
                       " series are new, and have only their own points as context"));
    }
    return added;
  }

  absl::StatusOr<Parts> ReadTest(const Parts& validation) {
    Parts test = validation;
    if (data_.test().dataset() != data_.validation().dataset()) {
      MUSTER_ASSIGN_OR_RETURN(test, Extend("data.test", data_.test(), "the test data"));
    }
    MUSTER_RETURN_IF_ERROR(KeepTestTail(test));
    if (ShareAnyPoint(validation, test))
      job_.notices.emplace_back("the test scores some of the validation's points again");
    return test;
  }

  // `all_series` is the number of series that `parts` would have if each had a point to score.
  absl::StatusOr<v1::Split> Backtest(const std::string& key, v1::DataPart& part,
                                     const std::string& name, const Parts& parts,
                                     size_t all_series) const {
    if (!part.has_stride()) part.set_stride(windows_.horizon);
    MUSTER_ASSIGN_OR_RETURN(v1::Split split,
                            splitter_.ForBacktest(parts, all_series, part.stride(), name));
    if (split.has_ledger()) return split;
    return Invalid(key, ": has no value to score that has another before it");
  }

  absl::Status PrepareValidation(Parts parts, bool may_thin) {
    const size_t before = parts.size();
    if (may_thin) ThinValidation(parts);
    MUSTER_ASSIGN_OR_RETURN(
        *plan_.mutable_validation(),
        Backtest("data.validation", *data_.mutable_validation(), "the validation data", parts,
                 series_.size() - (before - parts.size())));
    return absl::OkStatus();
  }

  absl::Status PrepareRefit(const Parts& parts) {
    if (parts.empty()) {
      job_.notices.emplace_back(
          "the test does not come after the validation, so the model is not trained on that time");
      return absl::OkStatus();
    }
    MUSTER_RETURN_IF_ERROR(FitSchema(parts));
    const size_t told = job_.notices.size();  // The other splits' notices say it all.
    MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_refit(), splitter_.ForTraining(parts));
    job_.notices.resize(told);
    return absl::OkStatus();
  }

  absl::Status PrepareTest(const std::string& name, const Parts& test) {
    MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_test(), Backtest("data.test", *data_.mutable_test(),
                                                            name, test, series_.size()));
    return absl::OkStatus();
  }

  DatasetStore& datasets_;
  const StoredDataset::Gone& gone_;
  PreparedJob& job_;
  v1::JobPlan& plan_ = job_.plan;
  v1::DataSpec& data_ = *plan_.mutable_spec()->mutable_data();
  SeriesFormat format_ = SeriesFormat::Of(data_, plan_.schema());
  WindowSpec windows_;
  WindowSplitter splitter_;
  SeriesMemory memory_{gone_};
  SeriesSet series_;
  double grown_ = 0;  // The points that later sources have added to `series_`.
  absl::flat_hash_map<std::string, int64_t> ends_;  // Where each series of the first source ends.
};

}  // namespace

absl::Status PrepareSeries(const PrepareRequest& request, PreparedJob& job) {
  SeriesPreparer preparer(request.datasets, request.gone, request.dry_run, job);
  return request.applies ? preparer.PrepareInference() : preparer.PrepareTraining();
}

}  // namespace muster
