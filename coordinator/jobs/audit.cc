#include "coordinator/jobs/audit.h"

#include <utility>

#include "absl/functional/function_ref.h"
#include "core/base/wording.h"
#include "core/order/sample_order.h"
#include "core/order/shards.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

template <typename... Parts>
absl::Status Mismatch(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat("ledger mismatch: ", parts...));
}

absl::Status Compare(std::string_view what, const v1::Ledger& reported, const Ledger& expected) {
  if (reported.count() != expected.count) {
    return Mismatch(what, " used ", Count(reported.count(), "sample"), " instead of ",
                    expected.count);
  }
  if (reported.sum() != expected.sum) {
    return Mismatch(what, " used ", Count(reported.count(), "sample"),
                    ", but not each of its own once");
  }
  return absl::OkStatus();
}

// Visits the rows of a shuffle buffer that come before the offset `end` in its shard.
void VisitBuffer(const Dataset& dataset, const Selection& rows, const Shards::ShuffleBuffer& buffer,
                 int64_t end, absl::FunctionRef<void(uint64_t)> visit) {
  const Permutation places = buffer.Shuffle();
  int64_t index = 0;
  for (const Shards::Piece& piece : buffer.pieces) {
    const std::vector<uint64_t> members = rows.Members(dataset.RowsOf(piece.run));
    for (int64_t i = piece.samples.begin; i < piece.samples.end; ++i, ++index) {
      if (buffer.offsets.end <= end || buffer.offsets.begin + places(index) < end)
        visit(members[i]);
    }
  }
}

// One job's plan, and what it takes to work out which samples any of its steps must have used.
class Auditor {
 public:
  Auditor(const v1::JobPlan& plan, const FetchBlob& fetch, const SegmentList& segments)
      : plan_(plan), fetch_(fetch), segments_(segments), steps_(StepsOf(plan, segments)) {}

  // Returns the epoch's stats, ready to publish.
  absl::StatusOr<v1::EpochStats> AuditEpoch(const v1::EpochRecord& record) const {
    v1::EpochStats stats = record.stats();
    const std::string epoch = absl::StrCat("epoch ", stats.epoch());
    if (stats.epoch() < 1 || stats.epoch() > steps_.epochs())
      return Mismatch("the job has no ", epoch);
    const Range steps = steps_.StepsOfEpoch(stats.epoch() - 1);
    if (steps.end > steps_.known_steps())
      return Mismatch("the source has not given all of ", epoch);
    MUSTER_RETURN_IF_ERROR(AuditPasses(record, steps));
    // A pass that comes in parts may never end, so it is checked as far as it has come.
    const v1::Segment* open = SegmentAt(steps_.PassOf(steps.end), steps_.PositionOf(steps.end));
    const bool in_parts = open != nullptr && (open->before().count() > 0 || !open->ends_pass() ||
                                              plan_.spec().data().read() == kReadStream);
    if (record.has_final_pass()) {
      MUSTER_RETURN_IF_ERROR(AuditEnd(stats.epoch(), record.final_pass()));
    } else if (in_parts) {
      MUSTER_RETURN_IF_ERROR(AuditOpenPass(steps.end, "in " + epoch, record.open_pass()));
    }
    const int64_t samples = steps_.SamplesBefore(steps.end) - steps_.SamplesBefore(steps.begin);
    if (stats.num_samples() != samples || stats.batch_count() != steps.size()) {
      return Mismatch(epoch, " used ", stats.num_samples(), " samples in ", stats.batch_count(),
                      " batches instead of ", samples, " in ", steps.size());
    }
    MUSTER_RETURN_IF_ERROR(Compare("the validation of " + epoch, record.validation(),
                                   FromMessage(plan_.validation().ledger())));
    stats.set_step(steps.end);
    stats.set_passes_completed(steps_.PassOf(steps.end));
    const bool checked = !record.passes().empty() || record.has_final_pass() || in_parts;
    stats.set_ledger(checked ? v1::LEDGER_STATE_OK : v1::LEDGER_STATE_OPEN);
    return stats;
  }

  // Checks that training may end after `epochs`, and audits the pass that is then unfinished.
  absl::Status AuditEnd(int64_t epochs, const v1::Ledger& final_pass) const {
    if (epochs < steps_.epochs() && !plan_.spec().train().has_early_stopping()) {
      return Mismatch("the workers stopped at epoch ", epochs, " of ", steps_.epochs());
    }
    return AuditOpenPass(steps_.StepsOfEpoch(epochs - 1).end, absl::StrCat("in epoch ", epochs),
                         final_pass);
  }

  // Audits the pass that is in progress after `steps` steps.
  absl::Status AuditOpenPass(int64_t steps, std::string_view when,
                             const v1::Ledger& reported) const {
    if (steps > steps_.known_steps()) return Mismatch("the source has not given step ", steps);
    const int64_t pass = steps_.PassOf(steps);
    MUSTER_ASSIGN_OR_RETURN(const Ledger expected, StartOfPass(pass, steps_.PositionOf(steps)));
    return Compare(absl::StrCat("the unfinished pass ", pass + 1, ", ", when, ","), reported,
                   expected);
  }

 private:
  absl::Status AuditPasses(const v1::EpochRecord& record, Range steps) const {
    const int64_t epoch = record.stats().epoch();
    const int64_t last = steps_.PassOf(steps.end);
    int64_t pass = steps_.PassOf(steps.begin);
    for (const v1::PassRun& run : record.passes()) {
      // Only a live source's passes differ from one another.
      for (int64_t each = pass;
           each == pass || (steps_.live() && each < std::min(last, pass + run.passes())); ++each) {
        MUSTER_RETURN_IF_ERROR(Compare(absl::StrCat("pass ", each + 1, ", in epoch ", epoch, ","),
                                       run.ledger(), WholePass(each)));
      }
      pass += run.passes();
    }
    if (pass == last) return absl::OkStatus();
    return Mismatch("epoch ", epoch, " ended after ", pass, " passes instead of ", last);
  }

  // The last of a pass's segments that begins by `position`. Null at the pass's start.
  const v1::Segment* SegmentAt(int64_t pass, int64_t position) const {
    const v1::Segment* found = nullptr;
    for (const v1::Segment& segment : segments_) {
      if (segment.pass() == pass && segment.before().count() <= position) found = &segment;
    }
    return position > 0 ? found : nullptr;
  }

  Ledger WholePass(int64_t pass) const {
    const v1::Segment* last = SegmentAt(pass, INT64_MAX);
    if (last == nullptr) return FromMessage(plan_.train().ledger());
    return FromMessage(last->before()) += FromMessage(last->split().ledger());
  }

  // The ledger of the first `count` samples of a pass.
  absl::StatusOr<Ledger> StartOfPass(int64_t pass, int64_t count) const {
    const v1::Segment* segment = SegmentAt(pass, count);
    if (segment == nullptr)
      return StartOfSplit(plan_.train(), {.pass = pass, .positions = {0, steps_.samples()}}, count);
    MUSTER_ASSIGN_OR_RETURN(Ledger ledger,
                            StartOfSplit(segment->split(), SegmentOf(*segment, plan_.spec()),
                                         count - segment->before().count()));
    return ledger += FromMessage(segment->before());
  }

  // The ledger of the first `count` samples of a split, in the order that it has at `place`.
  absl::StatusOr<Ledger> StartOfSplit(const v1::Split& split, const Segment& place,
                                      int64_t count) const {
    if (count == 0) return Ledger();
    if (count >= split.ledger().count()) return FromMessage(split.ledger());
    MUSTER_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Fetch(fetch_, split.dataset()));
    MUSTER_ASSIGN_OR_RETURN(const Selection rows, dataset.FetchSelection(fetch_, split));
    const int64_t seed = plan_.spec().train().seed();
    Ledger ledger;
    const auto add = [&](uint64_t row) { ledger.Add(split.first_id() + row); };
    if (!plan_.spec().data().shuffle()) {
      for (int64_t block = 0; ledger.count < count; ++block) {
        const std::vector<uint64_t> members = rows.Members(dataset.RowsOf(block));
        std::ranges::for_each(
            std::span(members).first(std::min(std::ssize(members), count - ledger.count)), add);
      }
    } else if (split.streamed()) {
      const Shards shards(dataset.RunSizes(rows), seed);
      for (int shard = 0; shard < Shards::kShards; ++shard) {
        const int64_t end = Shards::Before(count, shard);
        for (const Shards::ShuffleBuffer& buffer : shards.Buffers(place.pass, shard)) {
          if (buffer.offsets.begin < end) VisitBuffer(dataset, rows, buffer, end, add);
        }
      }
    } else {
      const std::vector<uint64_t> members = rows.Members({0, dataset.rows()});
      const SampleOrder order = place.Order(/*shuffle=*/true, seed);
      for (int64_t position = 0; position < count; ++position) add(members[order[position]]);
    }
    return ledger;
  }

  const v1::JobPlan& plan_;
  const FetchBlob& fetch_;
  const SegmentList& segments_;
  const StepPlan steps_;
};

// Adds a report's new epochs to `epochs`, up to the first that fails.
absl::Status AuditTraining(const Auditor& auditor, const v1::ReportRequest& report,
                           const AuditBase& base, std::vector<v1::EpochStats>& epochs) {
  int64_t published = base.published;
  for (const v1::EpochRecord& record : report.epochs()) {
    if (record.stats().epoch() <= published) continue;  // Every member sends every epoch.
    if (record.stats().epoch() != ++published) {
      return absl::DataLossError(absl::StrCat("the record of epoch ", published, " is missing"));
    }
    MUSTER_ASSIGN_OR_RETURN(v1::EpochStats stats, auditor.AuditEpoch(record));
    epochs.push_back(std::move(stats));
  }
  // A checkpoint lets segments go, so they are audited first.
  if (const v1::Checkpoint& saved = report.checkpoint();
      !base.segments.empty() && saved.step() > base.saved_step) {
    return auditor.AuditOpenPass(saved.step(), absl::StrCat("at step ", saved.step()),
                                 saved.open_pass());
  }
  if (!report.has_result()) return absl::OkStatus();
  if (published == 0 || report.result().finished().epochs() != published) {
    return absl::DataLossError("the record of the last epoch is missing");
  }
  // The last epoch's record may have come from a lost member that had not decided to stop, so a
  // result carries its own ledger of the final pass.
  return auditor.AuditEnd(published, report.result().final_pass());
}

}  // namespace

Audited AuditReport(const v1::JobPlan& plan, const FetchBlob& fetch,
                    const v1::ReportRequest& report, const AuditBase& base) {
  Audited audited;
  if (plan.kind() == v1::JOB_KIND_TRAIN) {
    audited.status =
        AuditTraining(Auditor(plan, fetch, base.segments), report, base, audited.epochs);
  } else if (!report.epochs().empty()) {
    audited.status = Mismatch("the job has no epochs");
  }
  if (audited.status.ok() && report.has_result()) audited.status = AuditTest(plan, report.result());
  return audited;
}

absl::Status AuditTest(const v1::JobPlan& plan, const v1::MemberResult& result) {
  return Compare(plan.kind() == v1::JOB_KIND_PREDICT ? "the prediction" : "the test", result.test(),
                 FromMessage(plan.test().ledger()));
}

}  // namespace muster
