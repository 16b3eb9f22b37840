// The coordinator's decisions, with the test playing the workers.

#include "coordinator/service/coordinator.h"

#include <numeric>

#include "core/base/logging.h"
#include "core/order/sample_order.h"
#include "core/wire/dataset.h"
#include "core/wire/messages.h"
#include "tests/expect.h"

namespace muster {
namespace {

constexpr int kRows = 10;

bool NeverGone() { return false; }

v1::Ledger LedgerOf(const std::vector<uint64_t>& ids) {
  Ledger ledger;
  ledger.Add(ids);
  return ToMessage(ledger);
}

// An honest record of an epoch that is one pass, in batches of 4.
v1::EpochRecord WholeEpoch(int epoch, bool last) {
  v1::EpochRecord record;
  record.mutable_stats()->set_epoch(epoch);
  record.mutable_stats()->set_num_samples(kRows);
  record.mutable_stats()->set_batch_count(3);
  record.add_passes()->set_passes(1);
  *record.mutable_passes(0)->mutable_ledger() = LedgerOf({0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  if (last) record.mutable_final_pass();
  return record;
}

class CoordinatorTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { StartLogging("error"); }

  CoordinatorTest() {
    std::vector<double> values(kRows);
    std::iota(values.begin(), values.end(), 0.5);
    v1::Manifest manifest;
    for (const char* name : {"x", "y"}) {
      manifest.add_columns()->set_name(name);
      manifest.mutable_columns()->rbegin()->set_type(v1::COLUMN_TYPE_NUMBER);
    }
    Block block{{0, kRows}, {{.numbers = values}, {.numbers = values}}};
    const auto draft = Must(coordinator_->datasets().NewDraft());
    Must(draft->Append(EncodeBlock(block, manifest)));
    request_.set_kind(v1::JOB_KIND_TRAIN);
    spec().mutable_data()->mutable_train()->set_dataset(
        Must(draft->Commit(manifest.SerializeAsString())));
    spec().mutable_data()->set_target("y");
    spec().mutable_train()->set_batch_size(4);
    spec().mutable_train()->set_epochs(2);
  }

  v1::JobSpec& spec() { return *request_.mutable_spec(); }

  std::string Submit(int workers = 1) {
    request_.set_request_id(absl::StrCat(++requests_));
    spec().mutable_resources()->mutable_workers()->set_min(workers);
    spec().mutable_resources()->mutable_workers()->set_max(workers);
    spec().mutable_resources()->mutable_workers()->set_floor(1);
    return Must(coordinator_->client_calls().SubmitJob(request_, NeverGone)).job().job_id();
  }

  uint64_t AddWorker() {
    v1::RegisterRequest request;
    request.set_host("box");
    request.set_threads(1);
    return Must(coordinator_->worker_calls().Register(request)).token();
  }

  // From a worker that holds no job. It returns at once only if there is one for it.
  absl::StatusOr<v1::HeartbeatResponse> Heartbeat(uint64_t token,
                                                  const CallerGone& gone = NeverGone) {
    v1::HeartbeatRequest request;
    request.set_token(token);
    return coordinator_->worker_calls().Heartbeat(request, gone);
  }

  v1::Seat SeatOf(uint64_t token) { return Must(Heartbeat(token)).assignment().seat(); }

  // Returns the step that the worker's generation is told to start from.
  int64_t BeginAttempt(uint64_t token) {
    v1::BeginAttemptRequest request;
    *request.mutable_seat() = SeatOf(token);
    return Must(coordinator_->worker_calls().BeginAttempt(request)).checkpoint().step();
  }

  // Has a worker say that it has waited for the others for a minute.
  void Stall(uint64_t token) {
    v1::HeartbeatRequest request;
    request.set_token(token);
    *request.mutable_seat() = SeatOf(token);
    request.set_stalled_seconds(60);
    Must(coordinator_->worker_calls().Heartbeat(request, NeverGone));
  }

  void Kill(uint64_t token) {
    bool arrived = false;
    const auto gone = [&arrived] { return std::exchange(arrived, true); };
    ASSERT_TRUE(absl::IsCancelled(Heartbeat(token, gone).status()));
  }

  // Sends `epochs` for the worker's job, and its result if `weights` is given.
  v1::ReportRequest Report(uint64_t token, const std::vector<v1::EpochRecord>& epochs,
                           const std::string& weights = "") {
    v1::ReportRequest report;
    *report.mutable_seat() = SeatOf(token);
    report.mutable_epochs()->Assign(epochs.begin(), epochs.end());
    if (!weights.empty()) {
      const v1::EpochRecord last = epochs.empty() ? WholeEpoch(2, true) : epochs.back();
      v1::MemberResult& result = *report.mutable_result();
      result.mutable_finished()->set_weights_sha256(weights);
      result.mutable_finished()->set_epochs(last.stats().epoch());
      *result.mutable_final_pass() = last.final_pass();
    }
    Must(coordinator_->worker_calls().Report(report));
    return report;
  }

  absl::StatusOr<v1::GetJobResponse> Find(const std::string& id) {
    v1::GetJobRequest request;
    request.set_job_id(id);
    return coordinator_->client_calls().GetJob(request);
  }

  // "running", or "failed: the reason".
  std::string State(const std::string& id) {
    const v1::Job job = Must(Find(id)).job();
    return NameOf(job.state()) + (job.has_reason() ? ": " + job.reason() : "");
  }

  std::vector<v1::EpochStats> Epochs(const std::string& id) {
    v1::ReadEventsRequest request;
    request.set_job_id(id);
    std::vector<v1::EpochStats> epochs;
    Must(coordinator_->client_calls().ReadEvents(request, NeverGone,
                                                 [&](const v1::ReadEventsResponse& news) {
                                                   for (const v1::Event& event : news.events()) {
                                                     if (event.has_epoch())
                                                       epochs.push_back(event.epoch());
                                                   }
                                                   return true;
                                                 }));
    return epochs;
  }

  size_t Series() {
    size_t series = 0;
    for (const Metric& metric : coordinator_->CollectMetrics()) series += metric.series.size();
    return series;
  }

  TemporaryFolder folder_;
  std::unique_ptr<Coordinator> coordinator_ = Must(Coordinator::Open(folder_.path()));
  v1::SubmitJobRequest request_;
  int requests_ = 0;
};

TEST_F(CoordinatorTest, ARetriedSubmitMakesOneJob) {
  const std::string id = Submit();
  EXPECT_EQ(Must(coordinator_->client_calls().SubmitJob(request_, NeverGone)).job().job_id(), id);
  EXPECT_EQ(Must(coordinator_->client_calls().ListJobs()).jobs_size(), 1);
}

TEST_F(CoordinatorTest, AClientThatLeavesWhileItsJobIsPreparedMakesNone) {
  request_.set_request_id("1");
  EXPECT_TRUE(absl::IsCancelled(
      coordinator_->client_calls().SubmitJob(request_, [] { return true; }).status()));
  EXPECT_EQ(Must(coordinator_->client_calls().ListJobs()).jobs_size(), 0);
}

TEST_F(CoordinatorTest, PublishesEachEpochOnceAndEndsWhenEveryMemberHas) {
  const uint64_t a = AddWorker();
  const uint64_t b = AddWorker();
  const std::string id = Submit(2);
  Report(b, {WholeEpoch(1, false)});
  Report(a, {WholeEpoch(1, false), WholeEpoch(2, true)}, "same");
  EXPECT_EQ(State(id), "running");
  Report(b, {WholeEpoch(2, true)}, "same");
  EXPECT_EQ(State(id), "succeeded");
  ASSERT_EQ(Epochs(id).size(), 2);
  EXPECT_EQ(Epochs(id)[1].passes_completed(), 2);
}

TEST_F(CoordinatorTest, FailsAJobWhoseReplicasDiffer) {
  const uint64_t a = AddWorker();
  const uint64_t b = AddWorker();
  const std::string id = Submit(2);
  Report(a, {WholeEpoch(1, false), WholeEpoch(2, true)}, "one");
  Report(b, {}, "another");
  EXPECT_EQ(State(id), "failed: workers box-0 and box-1 ended with different weights");
}

TEST_F(CoordinatorTest, PublishesNoEpochWithADuplicatedSample) {
  const uint64_t worker = AddWorker();
  const std::string id = Submit();
  v1::EpochRecord bad = WholeEpoch(2, true);
  *bad.mutable_passes(0)->mutable_ledger() = LedgerOf({0, 1, 2, 3, 4, 5, 6, 7, 8, 8});
  Report(worker, {WholeEpoch(1, false), bad});
  EXPECT_EQ(
      State(id),
      "failed: ledger mismatch: pass 2, in epoch 2, used 10 samples, but not each of its own once");
  EXPECT_EQ(Epochs(id).size(), 1);
}

TEST_F(CoordinatorTest, FailsAJobWithAMissingPassOrEpoch) {
  const uint64_t worker = AddWorker();
  std::string id = Submit();
  v1::EpochRecord silent = WholeEpoch(1, false);
  silent.clear_passes();
  Report(worker, {silent});
  EXPECT_EQ(State(id), "failed: ledger mismatch: epoch 1 ended after 0 passes instead of 1");
  id = Submit();
  Report(worker, {WholeEpoch(2, true)});
  EXPECT_EQ(State(id), "failed: the record of epoch 1 is missing");
  id = Submit();
  Report(worker, {}, "early");
  EXPECT_EQ(State(id), "failed: the record of the last epoch is missing");
  for (const bool admitted : {true, false}) {
    id = Submit();
    Report(worker, {WholeEpoch(1, admitted)}, "short");
    EXPECT_EQ(State(id), "failed: ledger mismatch: the workers stopped at epoch 1 of 2");
  }
}

TEST_F(CoordinatorTest, ChecksAFinalPartialPass) {
  const uint64_t worker = AddWorker();
  spec().mutable_train()->set_max_steps(1);
  const SampleOrder order(kRows, true, 0, 0);
  for (const int last : {3, 4}) {
    const std::string id = Submit();
    v1::EpochRecord record = WholeEpoch(1, true);
    record.clear_passes();
    record.mutable_stats()->set_num_samples(4);
    record.mutable_stats()->set_batch_count(1);
    std::vector<uint64_t> ids;
    for (const int position : {0, 1, 2, last}) ids.push_back(order[position]);
    *record.mutable_final_pass() = LedgerOf(ids);
    Report(worker, {record}, "weights");
    EXPECT_EQ(State(id), last == 3
                             ? "succeeded"
                             : "failed: ledger mismatch: the unfinished pass 1, in epoch 1, used 4 "
                               "samples, but not each of its own once");
  }
}

TEST_F(CoordinatorTest, DropsASilentWorkerAndRefusesWhatItAndItsGenerationSendLater) {
  const uint64_t talker = AddWorker();
  const uint64_t silent = AddWorker();
  const std::string id = Submit(2);
  v1::ReportRequest late = Report(silent, {});
  v1::ReportRequest stale = Report(talker, {});
  coordinator_->Tick(ClusterPolicy::kWorkerTimeout);
  EXPECT_EQ(SeatOf(talker).generation(), 1);
  coordinator_->Tick(absl::Seconds(1));
  EXPECT_EQ(SeatOf(talker).generation(), 2);
  EXPECT_TRUE(absl::IsNotFound(Heartbeat(silent).status()));

  *late.add_epochs() = WholeEpoch(1, false);
  stale.mutable_result();
  EXPECT_TRUE(absl::IsAborted(coordinator_->worker_calls().Report(late).status()));
  EXPECT_TRUE(absl::IsAborted(coordinator_->worker_calls().Report(stale).status()));
  EXPECT_TRUE(Epochs(id).empty());
  EXPECT_EQ(State(id), "running");
}

TEST_F(CoordinatorTest, RegroupsOnlyWhenAllMembersAreStalledAndThenSetsTheNewestAside) {
  const uint64_t a = AddWorker();
  const uint64_t b = AddWorker();
  const std::string id = Submit(2);
  for (const int generation : {1, 2}) {
    Stall(a);
    coordinator_->Tick(absl::Seconds(1));
    EXPECT_EQ(Must(Find(id)).job().generation(), generation);
    EXPECT_EQ(Must(Find(id)).job().workers_size(), 2);
    Stall(b);
    coordinator_->Tick(absl::Seconds(1));
  }
  EXPECT_EQ(Must(Heartbeat(a)).assignment().size(), 1);
  EXPECT_FALSE(Must(Heartbeat(b)).has_assignment());
}

TEST_F(CoordinatorTest, WithNoSurvivorEpochsAfterTheCheckpointAreTakenAgain) {
  uint64_t worker = AddWorker();
  const std::string id = Submit();
  EXPECT_EQ(BeginAttempt(worker), 0);
  v1::ReportRequest report = Report(worker, {WholeEpoch(1, false), WholeEpoch(2, true)});
  report.mutable_checkpoint()->set_step(4);
  report.mutable_checkpoint()->set_epoch(1);
  report.mutable_checkpoint()->set_digest(Must(coordinator_->blobs().Put("state")));
  Must(coordinator_->worker_calls().Report(report));
  Kill(worker);
  EXPECT_EQ(State(id), "queued: it needs 1 worker, and the cluster has 0");
  worker = AddWorker();
  EXPECT_EQ(BeginAttempt(worker), 4);
  Report(worker, {WholeEpoch(2, true)});
  EXPECT_EQ(BeginAttempt(worker), 4) << "a repeat of the call takes nothing back";
  EXPECT_EQ(Epochs(id).size(), 3);
  EXPECT_EQ(std::pair(Must(Find(id)).job().attempt(), Must(Find(id)).job().epoch()),
            std::pair(2, int64_t{2}));
}

TEST_F(CoordinatorTest, ANewCoordinatorKnowsTheSeatsAndRequestsOfTheLast) {
  const uint64_t worker = AddWorker();
  const std::string id = Submit();
  const v1::Seat seat = Report(worker, {WholeEpoch(1, false)}).seat();
  coordinator_.reset();
  coordinator_ = Must(Coordinator::Open(folder_.path()));
  coordinator_->Tick(ClusterPolicy::kWorkerTimeout + absl::Seconds(1));
  EXPECT_EQ(SeatOf(worker).id(), seat.id());
  EXPECT_EQ(Must(coordinator_->client_calls().SubmitJob(request_, NeverGone)).job().job_id(), id);
  Report(worker, {WholeEpoch(1, false), WholeEpoch(2, true)}, "weights");
  EXPECT_EQ(State(id), "succeeded");
  EXPECT_EQ(Epochs(id).size(), 2);
}

TEST_F(CoordinatorTest, AHeartbeatThatWasGivenUpBeforeItWasHeardDropsNobody) {
  const uint64_t worker = AddWorker();
  EXPECT_TRUE(absl::IsCancelled(Heartbeat(worker, [] { return true; }).status()));
  EXPECT_EQ(coordinator_->client_calls().ListWorkers().workers_size(), 1);
}

TEST_F(CoordinatorTest, AWorkerThatCannotLoadARunningJobDoesNotFailIt) {
  const uint64_t member = AddWorker();
  const uint64_t lost = AddWorker();
  const std::string id = Submit(2);
  Kill(lost);
  const uint64_t newcomer = AddWorker();
  v1::ReportRequest report;
  report.set_error("the job does not fit in memory");
  for (const uint64_t worker : {newcomer, member}) {
    EXPECT_EQ(State(id), "running");
    *report.mutable_seat() = SeatOf(worker);
    Must(coordinator_->worker_calls().Report(report));
    EXPECT_FALSE(Must(Heartbeat(worker)).has_assignment());
  }
  EXPECT_EQ(State(id), "failed: on worker box-0, the job does not fit in memory");
}

TEST_F(CoordinatorTest, TwoCannotShareAStateFolder) {
  EXPECT_TRUE(FailsWith(Coordinator::Open(folder_.path()), "in use by another coordinator"));
}

TEST_F(CoordinatorTest, TakesOnlyAUniquePrefixForAnId) {
  std::map<char, std::string> by_letter;
  std::string id = Submit();
  while (by_letter.emplace(id.front(), id).second) id = Submit();
  EXPECT_TRUE(FailsWith(Find(id.substr(0, 1)), "begins 2 job ids"));
  EXPECT_EQ(Must(Find(id.substr(0, 5))).job().job_id(), id);
  EXPECT_TRUE(FailsWith(Find("%"), "there is no job"));
}

TEST_F(CoordinatorTest, SeriesStayBoundedOverAThousandJobsAndAHundredWorkerRestarts) {
  uint64_t worker = AddWorker();
  size_t early = 0;
  for (int job = 1; job <= 1000; ++job) {
    const std::string id = Submit();
    Report(worker, {WholeEpoch(1, false), WholeEpoch(2, true)}, "weights");
    ASSERT_EQ(State(id), "succeeded");
    if (job % 10 == 0) {
      Kill(worker);
      worker = AddWorker();
    }
    if (job == 50) early = Series();
  }
  EXPECT_GT(early, JobMetrics::kEndedJobsKept);
  EXPECT_EQ(Series(), early);
  EXPECT_EQ(coordinator_->client_calls().ListWorkers().workers_size(), 1);
}

}  // namespace
}  // namespace muster
