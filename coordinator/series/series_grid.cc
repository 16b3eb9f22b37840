#include "coordinator/series/series_grid.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "coordinator/series/times/calendars.h"
#include "coordinator/table/schema_notices.h"
#include "core/base/wording.h"

namespace muster {

absl::Status SeriesGrid::AdoptSpacing(std::span<const Stamps> stamps,
                                      const std::optional<Frequency>& found, bool dated) {
  format_.dated = dated;
  format_.spacing = found.value_or(Frequency());
  if (!dated) return absl::OkStatus();
  const std::optional<Frequency> given = Frequency::Parse(spec_.frequency());
  if (given) {
    // The rows know best which days of the month they are on.
    if (!found || found->Text() != given->Text()) format_.spacing = *given;
    format_.coarsened = found && given->Seconds() > 1.5 * found->Seconds();
  } else if (found) {
    source_.Note("the frequency is ", found->Text(),
                 ", by the usual distance between times. To change it, set data.series.frequency.");
  } else {
    return Invalid(
        "no series has two different times to tell the frequency by. Set data.series.frequency.");
  }
  spec_.set_frequency(format_.spacing.Text());

  // A user who asks for days, not business days, or for finer steps than the rows have, wants every
  // step of the week on the grid.
  const bool full =
      spec_.has_calendar()
          ? spec_.calendar() == "full"
          : !found ||
                (given && (given->Seconds() == kDay || 1.5 * given->Seconds() < found->Seconds()));
  if (!full) format_.spacing.open = FindOpenSteps(stamps, format_.spacing, format_.coarsened);
  if (format_.spacing.open.empty()) return absl::OkStatus();
  source_.Note("the grid has the ", format_.spacing.OpenInWeek(), " of a week's ",
               std::llround(kWeek / format_.spacing.count),
               " steps that have rows. For them all, set data.series.calendar to full.");
  return absl::OkStatus();
}

absl::Status SeriesGrid::ChooseSpacing(std::span<const Stamps> stamps, bool dated,
                                       bool on_local_clock) {
  if (format_.fixed && dated != format_.dated) {
    return Invalid("its times are ", dated ? "dates" : "not dates",
                   ", unlike those of the training data");
  }
  const std::optional<Frequency> found = InferSpacing(stamps, dated);
  if (!format_.fixed) MUSTER_RETURN_IF_ERROR(AdoptSpacing(stamps, found, dated));
  const double ratio = found ? format_.spacing.Seconds() / found->Seconds() : 1;
  coarsened_ = format_.coarsened || (dated && ratio > 1.5);
  if (const double time = stamps.front().back().time;
      dated && !on_local_clock && found && found->Seconds() >= kDay && std::fmod(time, kDay) != 0) {
    source_.Note(
        source_.name, ": days, months and splits are taken in UTC, where one of its times is ",
        TimeText(time, dated),
        ". If that is a local midnight, give the dates with their own zone, or with none.");
  }
  if (found && (ratio > 1.5 || ratio < 1 / 1.5)) {
    const auto text = [&](const Frequency& spacing) {
      return dated ? spacing.Text() : TimeText(spacing.count, /*dated=*/false);
    };
    source_.Note(source_.name, ": its rows are about ", text(*found),
                 " apart, but the grid's points are ", text(format_.spacing),
                 ratio > 1 ? ", so each is a mean" : ", so many are gaps");
  }
  return absl::OkStatus();
}

absl::StatusOr<SeriesGrid::Alignment> SeriesGrid::Align(const std::string& name, Stamps& stamps,
                                                        bool timed) {
  const auto earlier = source_.before.find(name);
  const bool continues = earlier != source_.before.end();
  Alignment alignment{.timeline = {.anchor = 1}, .positions = std::vector<int64_t>(stamps.size())};
  if (!timed) {
    int64_t next = continues ? earlier->second.Held().end : 0;
    for (int64_t& position : alignment.positions) position = next++;
    return alignment;
  }
  const double farthest = std::max(-stamps.front().time, stamps.back().time);
  if (farthest / format_.spacing.Seconds() > 0x1p52) {
    return Invalid("the time ", farthest, " is too large for steps of ", format_.spacing.Seconds());
  }
  if (continues) {
    alignment.timeline = earlier->second.timeline;
  } else {
    alignment.timeline = coarsened_ ? CalendarTimeline(format_.spacing)
                                    : FitTimeline(stamps, format_.spacing, !format_.legacy_v1);
  }
  const Timeline& timeline = alignment.timeline;
  const double first_time = stamps.front().time;
  closed_rows_ += static_cast<int64_t>(std::erase_if(
      stamps, [&](const Stamp& stamp) { return timeline.IsClosed(stamp.time, coarsened_); }));
  if (stamps.empty()) {
    return Invalid("series ", Quoted(name),
                   " has rows only at hours that training never had, such as ",
                   TimeText(first_time, format_.dated));
  }
  alignment.positions.resize(stamps.size());
  int64_t moved = 0;
  for (size_t i = 0; const Stamp& stamp : stamps) {
    const int64_t position = coarsened_ ? timeline.Floor(stamp.time) : timeline.Nearest(stamp.time);
    const double noise = format_.dated ? 1e-6 : 1e-6 * format_.spacing.count;
    moved += std::abs(timeline.TimeOf(position) - stamp.time) > noise ? 1 : 0;
    alignment.positions[i++] = position;
  }
  summary_.set_moved(summary_.moved() + moved);

  return alignment;
}

// Mistyped years must not turn into gigabytes of gaps, whether in one series or in each of many.
absl::Status SeriesGrid::ReserveMemory(const std::string& name, const Alignment& alignment,
                                       size_t copies) {
  const std::vector<int64_t>& positions = alignment.positions;
  const auto points = static_cast<double>(positions.back() - positions.front() + 1);
  points_ += points * static_cast<double>(copies);
  if (!IsMostlyGaps(points, static_cast<double>(positions.size())) &&
      !IsMostlyGaps(points_, values_)) {
    return source_.memory.Take(points * static_cast<double>(copies), format_.covariates);
  }
  const auto time_at = [&](int64_t position) {
    return TimeText(alignment.timeline.TimeOf(position), format_.dated);
  };
  return Invalid("series ", Quoted(name), " runs from ", time_at(positions.front()), " to ",
                 time_at(positions.back()), ", which is ", std::llround(points), " points for its ",
                 Count(std::ssize(positions), "row"),
                 ". Fix the stray time, or set a coarser data.series.frequency.");
}

absl::StatusOr<v1::SeriesSummary> SeriesGrid::Summarize(SeriesSet& all) {
  // A series that continues an earlier one may bring only future covariates.
  const auto valueless = [this](const auto& entry) {
    return entry.second.Observed().size() == 0 && !source_.before.contains(entry.first);
  };
  const auto first = std::ranges::find_if(all, valueless);
  const std::string example = first == all.end() ? "" : first->first;
  const size_t dropped = std::erase_if(all, valueless);
  if (all.empty()) return Invalid("the target has no values");
  if (dropped > 0) {
    source_.Note(source_.name, ": left out ", dropped, " series with no value, such as ",
                 Quoted(example));
  }
  if (closed_rows_ > 0) {
    source_.Note(source_.name, ": left out ", Count(closed_rows_, "row"),
                 " at hours or on weekdays that training never had");
  }
  const auto keys = std::views::keys(all);
  if (const auto pair = FindNearDuplicates({keys.begin(), keys.end()}))
    source_.Note(source_.name, ": the series' ids include ", *pair);
  std::pair<int64_t, std::string> gappiest;
  for (const auto& [name, series] : all) {
    const int64_t points = series.Observed().size();
    const auto values =
        std::ranges::count_if(series.target, [](double value) { return !std::isnan(value); });
    summary_.set_points(summary_.points() + points);
    summary_.set_gaps(summary_.gaps() + points - values);
    if (points - values > gappiest.first) gappiest = {points - values, name};
  }
  summary_.set_count(std::ssize(all));
  if (spec_.has_frequency()) summary_.set_frequency(spec_.frequency());
  if (summary_.moved() + summary_.duplicates() + summary_.gaps() == 0) return summary_;
  source_.Note(source_.name, ": moved ", Count(summary_.moved(), "row"),
               " onto the grid, averaged ", Count(summary_.duplicates(), "duplicate"),
               ", and masked ", Count(summary_.gaps(), "gap"), " among ",
               Count(summary_.points(), "point"),
               all.size() > 1 && gappiest.first > 0
                   ? absl::StrCat("; ", Quoted(gappiest.second), " has the most, ", gappiest.first)
                   : "");
  if (!coarsened_ && summary_.duplicates() >= summary_.points() - summary_.gaps()) {
    source_.Note(source_.name,
                 ": most times have several rows. If they are of different series, name the "
                 "column that tells them apart in data.series.id.");
  }
  return summary_;
}

}  // namespace muster
