#include "coordinator/jobs/job_times.h"

#include "gmock/gmock.h"

namespace muster {
namespace {

void AddSeat(uint64_t id, const std::string& worker, v1::StoredJob& job) {
  v1::StoredSeat& seat = *job.add_seats();
  seat.set_id(id);
  seat.set_worker(worker);
}

// Of a seat that has made `steps` of a second each, and logs the last.
v1::Measured After(int64_t number, int64_t steps) {
  v1::Measured measured;
  measured.set_number(number);
  measured.mutable_account()->set_steps(steps);
  measured.mutable_account()->mutable_parts()->set_forward(static_cast<double>(steps));
  v1::StepStats& step = *measured.add_steps();
  step.set_stage(v1::STAGE_FIT);
  step.set_step(steps);
  measured.add_devices()->set_stage(v1::STAGE_FIT);
  return measured;
}

TEST(JobTimesTest, ARepeatedReportChangesNothing) {
  v1::StoredJob job;
  AddSeat(1, "box-0", job);
  EXPECT_EQ(ApplyMeasured(After(1, 5), 1, job).size(), 2);
  const std::string once = job.SerializeAsString();
  EXPECT_TRUE(ApplyMeasured(After(1, 5), 1, job).empty());
  EXPECT_EQ(job.SerializeAsString(), once);
}

TEST(JobTimesTest, AStepThatTwoMembersReportIsOneEvent) {
  v1::StoredJob job;
  AddSeat(1, "box-0", job);
  AddSeat(2, "box-1", job);
  ApplyMeasured(After(1, 5), 1, job);
  const std::vector<v1::Event> events = ApplyMeasured(After(1, 5), 2, job);
  ASSERT_EQ(events.size(), 1);
  EXPECT_EQ(events[0].device().worker(), "box-1");
}

TEST(JobTimesTest, AWorkerThatComesBackGoesOnWithItsAccount) {
  v1::StoredJob job;
  AddSeat(1, "box-0", job);
  ApplyMeasured(After(1, 2), 1, job);
  ApplyMeasured(After(2, 5), 1, job);
  job.clear_seats();
  AddSeat(2, "box-0", job);
  ApplyMeasured(After(1, 3), 2, job);
  ASSERT_EQ(job.accounts_size(), 1);
  EXPECT_EQ(job.accounts(0).steps(), 8);
  EXPECT_EQ(job.accounts(0).seconds(), 8);
}

TEST(JobTimesTest, TheTotalOfAResumedJobLeavesOutTheTimeBetweenItsRuns) {
  v1::StoredJob job;
  job.set_earlier_seconds(10);
  job.set_begun_at(5000);
  job.set_queued_at(5000);
  job.mutable_job()->set_state(v1::JOB_STATE_QUEUED);
  const v1::Finished times = TimesOf(job, {}, 5003);
  EXPECT_EQ(times.total_seconds(), 13);
  EXPECT_EQ(times.seconds().queue(), 3);
}

}  // namespace
}  // namespace muster
