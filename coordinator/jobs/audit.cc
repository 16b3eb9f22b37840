#include "coordinator/jobs/audit.h"

#include <utility>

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

// Adds to `ledger` the samples of a shuffle buffer that come before the offset `end` in its shard.
void AddBuffer(const Dataset& dataset, const Selection& rows, const Shards::ShuffleBuffer& buffer,
               int64_t end, Ledger& ledger) {
  const Permutation places = buffer.Shuffle();
  int64_t index = 0;
  for (const Shards::Piece& piece : buffer.pieces) {
    const std::vector<uint64_t> ids = rows.Members(dataset.RowsOf(piece.run));
    for (int64_t i = piece.samples.begin; i < piece.samples.end; ++i, ++index) {
      if (buffer.offsets.end <= end || buffer.offsets.begin + places(index) < end)
        ledger.Add(ids[i]);
    }
  }
}

// The ledger of the first `count` samples of a pass.
absl::StatusOr<Ledger> PartialPass(const v1::JobPlan& plan, const FetchBlob& fetch, int64_t pass,
                                   int64_t count) {
  Ledger ledger;
  if (count == 0) return ledger;
  MUSTER_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Fetch(fetch, plan.train().dataset()));
  MUSTER_ASSIGN_OR_RETURN(const Selection rows, dataset.FetchSelection(fetch, plan.train()));
  const int64_t seed = plan.spec().train().seed();
  if (!plan.spec().data().shuffle()) {
    for (int64_t block = 0; ledger.count < count; ++block) {
      const std::vector<uint64_t> ids = rows.Members(dataset.RowsOf(block));
      ledger.Add(std::span(ids).first(std::min(std::ssize(ids), count - ledger.count)));
    }
  } else if (plan.train().streamed()) {
    const Shards shards(dataset.RunSizes(rows), seed);
    for (int shard = 0; shard < Shards::kShards; ++shard) {
      const int64_t end = Shards::Before(count, shard);
      for (const Shards::ShuffleBuffer& buffer : shards.Buffers(pass, shard)) {
        if (buffer.offsets.begin < end) AddBuffer(dataset, rows, buffer, end, ledger);
      }
    }
  } else {
    const std::vector<uint64_t> ids = rows.Members({0, dataset.rows()});
    const SampleOrder order(std::ssize(ids), /*shuffle=*/true, seed, pass);
    for (int64_t position = 0; position < count; ++position) ledger.Add(ids[order[position]]);
  }
  return ledger;
}

// Checks that training may end after `epochs`, and audits the pass that is then unfinished.
absl::Status AuditEnd(const v1::JobPlan& plan, const FetchBlob& fetch, int64_t epochs,
                      const v1::Ledger& final_pass) {
  const StepPlan steps = StepsOf(plan);
  if (epochs < steps.epochs() && !plan.spec().train().has_early_stopping()) {
    return Mismatch("the workers stopped at epoch ", epochs, " of ", steps.epochs());
  }
  const int64_t end = steps.StepsOfEpoch(epochs - 1).end;
  const int64_t pass = steps.PassOf(end);
  MUSTER_ASSIGN_OR_RETURN(const Ledger expected,
                          PartialPass(plan, fetch, pass, steps.BatchOf(end).begin));
  return Compare(absl::StrCat("the unfinished pass ", pass + 1, ", in epoch ", epochs, ","),
                 final_pass, expected);
}

// Audits a member's result. The last epoch's record may have come from a lost member that had not
// decided to stop, so a result carries its own ledger of the final pass.
absl::Status AuditResult(const v1::JobPlan& plan, const FetchBlob& fetch,
                         const v1::MemberResult& result, int64_t published) {
  if (plan.kind() == v1::JOB_KIND_TRAIN) {
    if (published == 0 || result.finished().epochs() != published) {
      return absl::DataLossError("the record of the last epoch is missing");
    }
    MUSTER_RETURN_IF_ERROR(AuditEnd(plan, fetch, published, result.final_pass()));
  }
  return Compare(plan.kind() == v1::JOB_KIND_PREDICT ? "the prediction" : "the test", result.test(),
                 FromMessage(plan.test().ledger()));
}

// Returns the epoch's stats, ready to publish.
absl::StatusOr<v1::EpochStats> AuditEpoch(const v1::JobPlan& plan, const FetchBlob& fetch,
                                          const v1::EpochRecord& record) {
  if (plan.kind() != v1::JOB_KIND_TRAIN) return Mismatch("the job has no epochs");
  v1::EpochStats stats = record.stats();
  const StepPlan step_plan = StepsOf(plan);
  const std::string epoch = absl::StrCat("epoch ", stats.epoch());
  if (stats.epoch() < 1 || stats.epoch() > step_plan.epochs()) {
    return Mismatch("the job has no ", epoch);
  }
  const Range steps = step_plan.StepsOfEpoch(stats.epoch() - 1);

  int64_t pass = step_plan.PassOf(steps.begin);
  for (const v1::PassRun& run : record.passes()) {
    MUSTER_RETURN_IF_ERROR(Compare(absl::StrCat("pass ", pass + 1, ", in ", epoch, ","),
                                   run.ledger(), FromMessage(plan.train().ledger())));
    pass += run.passes();
  }
  if (pass != step_plan.PassOf(steps.end)) {
    return Mismatch(epoch, " ended after ", pass, " passes instead of ",
                    step_plan.PassOf(steps.end));
  }
  if (record.has_final_pass()) {
    MUSTER_RETURN_IF_ERROR(AuditEnd(plan, fetch, stats.epoch(), record.final_pass()));
  }
  const int64_t samples = step_plan.SamplesBefore(steps.end) - step_plan.SamplesBefore(steps.begin);
  if (stats.num_samples() != samples || stats.batch_count() != steps.size()) {
    return Mismatch(epoch, " used ", stats.num_samples(), " samples in ", stats.batch_count(),
                    " batches instead of ", samples, " in ", steps.size());
  }
  MUSTER_RETURN_IF_ERROR(Compare("the validation of " + epoch, record.validation(),
                                 FromMessage(plan.validation().ledger())));

  stats.set_step(steps.end);
  stats.set_passes_completed(pass);
  const bool checked = !record.passes().empty() || record.has_final_pass();
  stats.set_ledger(checked ? v1::LEDGER_STATE_OK : v1::LEDGER_STATE_OPEN);
  return stats;
}

}  // namespace

Audited AuditReport(const v1::JobPlan& plan, const FetchBlob& fetch,
                    const v1::ReportRequest& report, int64_t published) {
  Audited audited;
  for (const v1::EpochRecord& record : report.epochs()) {
    if (record.stats().epoch() <= published) continue;  // Every member sends every epoch.
    absl::StatusOr<v1::EpochStats> stats =
        record.stats().epoch() == ++published
            ? AuditEpoch(plan, fetch, record)
            : absl::DataLossError(absl::StrCat("the record of epoch ", published, " is missing"));
    audited.status = stats.status();
    if (!stats.ok()) return audited;
    audited.epochs.push_back(*std::move(stats));
  }
  if (report.has_result()) audited.status = AuditResult(plan, fetch, report.result(), published);
  return audited;
}

}  // namespace muster
