#include "coordinator/jobs/feed.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/wording.h"
#include "core/wire/messages.h"
#include "core/wire/segments.h"

namespace muster {
namespace {

// A checkpoint is asked for when this much has been trained on since the last, or a quarter of the
// store if that is less. Reading stops at twice as much.
constexpr int64_t kMostSpentBytes = int64_t{1} << 30;
constexpr int64_t kMostSpentSegments = 64;

// The last segment, if its pass goes on.
const v1::Segment* OpenSegment(const v1::Feed& feed) {
  return feed.segments().empty() || feed.segments().rbegin()->ends_pass()
             ? nullptr
             : &*feed.segments().rbegin();
}

bool RestoresLost(const v1::Feed& feed, const SegmentOffer& offer) {
  const v1::Segment& lost = feed.lost();
  return feed.has_lost() && offer.dataset == lost.split().dataset() &&
         offer.first_row == lost.first_row() && offer.ends == lost.ends_pass();
}

// The rows to skip if the offer begins the open pass's reading again, and otherwise 0.
int64_t ReplayedRows(const v1::Feed& feed, const SegmentOffer& offer) {
  const v1::Segment* open = OpenSegment(feed);
  if (open == nullptr || offer.first_row > 0 || offer.dataset != open->opening()) return 0;
  return open->first_row() + (feed.has_lost() ? 0 : open->rows());
}

// An empty segment at the place after `last`.
v1::Segment After(const v1::Segment& last, const Segment& placed) {
  v1::Segment next;
  next.set_number(last.number() + 1);
  next.set_first_step(placed.end_step());
  next.set_pass(last.pass() + (last.ends_pass() ? 1 : 0));
  next.set_pass_samples(last.pass_samples() + (last.ends_pass() ? placed.positions.end : 0));
  if (last.ends_pass()) return next;
  next.set_pass_step(last.pass_step() + placed.batches.count());
  next.set_step_position(placed.positions.end - placed.held_back());
  Ledger before = FromMessage(last.before());
  *next.mutable_before() = ToMessage(before += FromMessage(last.split().ledger()));
  next.set_opening(last.opening());
  return next;
}

// The batches of the samples that were held back, and of the split's.
Batches BatchesOf(const v1::JobSpec& spec, int64_t held_back, const v1::Split& split) {
  if (!spec.data().train().reading().own_batches()) {
    return Batches::Even(held_back + split.ledger().count(), spec.train().batch_size());
  }
  Batches batches;
  batches.Add(held_back);
  for (const v1::BatchRun& run : split.batches()) batches.Add(run.size(), run.count());
  return batches;
}

// Why a reading cannot end with this offer, or an empty string.
std::string WhyTooShort(const v1::Feed& feed, const SegmentOffer& offer) {
  const v1::Segment* open = OpenSegment(feed);
  const bool has_samples = offer.split.ledger().count() > 0;
  if (open == nullptr || open->before().count() + open->split().ledger().count() == 0) {
    if (has_samples) return "";

    return absl::StrCat("data.train: the source gave no rows to train on for pass ",
                        PassesOf(feed) + 1, ". If it can be read only once, set data.read: once.");
  }
  if (has_samples || (!feed.has_lost() && offer.first_row >= open->first_row() + open->rows()))
    return "";
  return absl::StrCat("data.train: the source has fewer rows than pass ", open->pass() + 1,
                      " had before the job was resumed");
}

void Append(const v1::JobSpec& spec, const SegmentOffer& offer, v1::Feed& feed) {
  if (offer.ends) feed.set_error(WhyTooShort(feed, offer));
  if (!feed.error().empty()) return;
  // A stretch with nothing to train on takes one entry and no room, however long it is.
  const bool barren = offer.split.ledger().count() == 0;
  if (const v1::Segment* open = OpenSegment(feed);
      barren && !offer.ends && open != nullptr && open->split().dataset().empty() &&
      offer.first_row == open->first_row() + open->rows()) {
    return feed.mutable_segments()->rbegin()->set_rows(open->rows() + offer.rows);
  }
  v1::Segment next;
  if (!feed.segments().empty())
    next = After(*feed.segments().rbegin(), SegmentOf(*feed.segments().rbegin(), spec));
  const int64_t held_back = next.before().count() - next.step_position();
  const Batches batches = BatchesOf(spec, held_back, offer.split);
  if (offer.ends && batches.count() == 0) {
    return feed.set_error(absl::StrCat(
        "data.train: the source has no more rows to train on in pass ", next.pass() + 1));
  }
  *next.mutable_batches() = ToMessage(offer.ends ? batches : batches.First(batches.count() - 1));
  next.set_ends_pass(offer.ends);
  next.set_first_row(offer.first_row);
  next.set_rows(offer.rows);
  next.set_bytes(barren ? 0 : offer.bytes);
  if (offer.first_row == 0) next.set_opening(offer.dataset);
  v1::Split& split = *next.mutable_split() = offer.split;
  split.clear_batches();
  if (barren) split.clear_dataset();
  split.set_streamed(split.streamed() && offer.ends && held_back == 0);
  feed.clear_lost();
  *feed.add_segments() = std::move(next);
}

// Cuts a segment short at the checkpoint, which lies in it.
void KeepTrainedPart(const v1::JobSpec& spec, const v1::FitProgress& progress,
                     v1::Segment& segment) {
  const Segment placed = SegmentOf(segment, spec);
  *segment.mutable_batches() = ToMessage(placed.batches.First(progress.step() - placed.first_step));
  v1::Ledger& ledger = *segment.mutable_split()->mutable_ledger();
  ledger.set_count(progress.pass().count() - segment.before().count());
  ledger.set_sum(progress.pass().sum() - segment.before().sum());
  segment.set_ends_pass(false);
  segment.set_released(true);
}

}  // namespace

std::optional<int64_t> FirstIdOf(const v1::Feed& feed, const SegmentOffer& offer) {
  if (RestoresLost(feed, offer)) return feed.lost().split().first_id();
  if (offer.dataset.empty() || ReplayedRows(feed, offer) > 0) return std::nullopt;
  const v1::Segment* open = OpenSegment(feed);
  return open == nullptr ? 0 : open->split().first_id() + open->rows();
}

void TakeOffer(const v1::JobPlan& plan, SegmentOffer offer, v1::Feed& feed,
               std::vector<std::string>& notices) {
  feed.set_offers(feed.offers() + 1);
  feed.set_revision(feed.revision() + 1);
  feed.set_next_row(0);
  const v1::Segment* open = OpenSegment(feed);
  if (RestoresLost(feed, offer)) {
    *feed.mutable_segments()->rbegin() = feed.lost();
    return feed.clear_lost();
  }
  if (const int64_t replayed = ReplayedRows(feed, offer); replayed > 0) {
    feed.set_next_row(replayed);
    if (!offer.ends) return;
    offer = {.first_row = open->first_row() == 0 ? replayed : 0, .ends = true};
  } else if (open != nullptr && !offer.dataset.empty() &&
             (feed.has_lost() || offer.first_row == 0)) {
    notices.push_back(
        absl::StrCat("the source does not give the rows that it gave before, so pass ",
                     open->pass() + 1, " goes on with the new ones, after the ",
                     Count(open->before().count() + open->split().ledger().count(), "sample"),
                     " that it has had"));
  }
  if (offer.rows > 0 && offer.split.ledger().count() == 0) {
    notices.push_back(absl::StrCat("none of the source's rows from ", offer.first_row + 1, " to ",
                                   offer.first_row + offer.rows,
                                   " is trained on: each is held out, or has no target"));
  }
  Append(plan.spec(), offer, feed);
}

int64_t PassesOf(const v1::Feed& feed) {
  if (feed.segments().empty()) return 0;
  return feed.segments().rbegin()->pass() + (OpenSegment(feed) == nullptr ? 1 : 0);
}

bool IsComplete(const v1::JobPlan& plan, const v1::Feed& feed) {
  const StepPlan steps = StepsOf(plan, feed.segments());
  return steps.known_steps() >= steps.steps();
}

bool ReleaseBefore(const v1::JobPlan& plan, int64_t step, v1::Feed& feed) {
  const auto spent_step = [&](const v1::Segment& segment) {
    return SegmentOf(segment, plan.spec()).spent_step();
  };
  bool any = false;
  for (v1::Segment& segment : *feed.mutable_segments()) {
    if (segment.released() || spent_step(segment) > step) continue;
    segment.set_released(any = true);
    feed.set_released_step(std::max(feed.released_step(), spent_step(segment)));
  }
  if (!any) return false;
  // The audit of an epoch needs the segment in which it begins, and those that end its passes.
  const StepPlan steps = StepsOf(plan, feed.segments());
  const int64_t horizon = steps.StepsOfEpoch(steps.EpochOf(feed.released_step() - 1)).begin;
  SegmentList kept;
  for (v1::Segment& segment : *feed.mutable_segments()) {
    const Segment placed = SegmentOf(segment, plan.spec());
    const bool audited =
        placed.end_step() > horizon && (placed.ends_pass || placed.first_step <= horizon);
    if (audited || placed.spent_step() > feed.released_step()) kept.Add(std::move(segment));
  }
  *feed.mutable_segments() = std::move(kept);
  feed.set_revision(feed.revision() + 1);
  return true;
}

v1::Feed ResumedFeed(const v1::JobPlan& plan, const v1::CheckpointHeader& checkpoint,
                     const v1::Feed& stored, const std::function<bool(const v1::Split&)>& holds) {
  const int64_t step = checkpoint.progress().step();
  const bool own = !stored.segments().empty() && step >= stored.released_step();
  v1::Feed feed;
  feed.set_revision(stored.revision() + 1);
  feed.set_released_step(step);
  if (own && stored.has_lost()) *feed.mutable_lost() = stored.lost();
  const SegmentList& segments = own ? stored.segments() : checkpoint.segments();
  const StepPlan steps = StepsOf(plan, segments);
  for (v1::Segment segment : segments) {
    const Segment placed = SegmentOf(segment, plan.spec());
    if (std::pair(placed.pass, placed.positions.end) <=
            std::pair(steps.PassOf(step), steps.PositionOf(step)) &&
        placed.first_step < step) {
      segment.set_released(true);
    } else if (!segment.split().dataset().empty() &&
               (segment.released() || !holds(segment.split()))) {
      feed.clear_lost();
      if (placed.first_step >= step) break;
      *feed.mutable_lost() = segment;
      KeepTrainedPart(plan.spec(), checkpoint.progress(), *feed.add_segments() = segment);
      break;
    }
    *feed.add_segments() = std::move(segment);
  }
  return feed;
}

FeedOrders OrdersFor(const v1::JobPlan& plan, const v1::Feed& feed, const FeedPressure& pressure) {
  if (!feed.error().empty() || IsComplete(plan, feed)) return {};
  if (feed.segments().empty() || feed.has_lost()) return {.read = true};
  // Workers that are starved have made every known step, though their heartbeats may lag.
  const int64_t made =
      pressure.starved ? StepsOf(plan, feed.segments()).known_steps() : pressure.step;
  // Segments with equal rows share a dataset, which is spent only when all of them are.
  std::map<std::string_view, int64_t> spent;
  int64_t spent_segments = 0;
  int64_t spent_step = 0;
  for (const v1::Segment& segment : feed.segments()) {
    if (segment.released()) continue;
    const int64_t step = SegmentOf(segment, plan.spec()).spent_step();
    spent[segment.split().dataset()] = step <= made ? segment.bytes() : 0;
    if (step > made) continue;
    ++spent_segments;
    spent_step = step;
  }
  int64_t spent_bytes = 0;
  for (const auto& [dataset, bytes] : spent) spent_bytes += bytes;

  // A source's readings grow a little, and a stream's first segments double.
  const v1::Segment& last = *feed.segments().rbegin();
  const bool cramped = pressure.room < last.bytes() * (last.ends_pass() ? 5 : 9) / 4;
  const int64_t limit = std::clamp<int64_t>(pressure.budget / 4, 1, kMostSpentBytes);
  const bool saves = cramped || spent_bytes >= limit || spent_segments >= kMostSpentSegments;
  const bool fits = cramped ? pressure.starved && spent_segments == 0 : spent_bytes < 2 * limit;
  return {.read = fits && last.number() + 1 < pressure.wanted,
          .checkpoint_step = saves ? spent_step : 0};
}

}  // namespace muster
