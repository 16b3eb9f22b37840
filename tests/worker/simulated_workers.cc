// Many workers in one process, for loading a coordinator: muster-simulated-workers ADDRESS COUNT.
//
// Each has its own connections and makes a real worker's calls, but computes nothing. It takes only
// jobs whose epochs are whole passes and that hold nothing out. SIGTERM ends them.

#include <iostream>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "core/base/stop_signals.h"
#include "core/wire/messages.h"
#include "worker/link/worker_client.h"

namespace muster {
namespace {

v1::ReportRequest WholeJob(const v1::Assignment& assignment) {
  const StepPlan steps = StepsOf(assignment.plan());
  v1::ReportRequest report;
  *report.mutable_seat() = assignment.seat();
  report.mutable_settled()->set_generation(assignment.seat().generation());
  for (int64_t epoch = 1; epoch <= steps.epochs(); ++epoch) {
    v1::EpochRecord& record = *report.add_epochs();
    record.mutable_stats()->set_epoch(epoch);
    record.mutable_stats()->set_num_samples(steps.samples());
    record.mutable_stats()->set_batch_count(steps.steps_per_pass());
    v1::PassRun& run = *record.add_passes();
    *run.mutable_ledger() = assignment.plan().train().ledger();
    run.set_passes(1);
  }
  report.mutable_result()->mutable_finished()->set_epochs(steps.epochs());
  return report;
}

absl::Status Play(WorkerClient& client, const v1::Assignment& assignment,
                  const std::stop_token& stop) {
  v1::SetKeyRequest own;
  *own.mutable_seat() = assignment.seat();
  own.set_key(absl::StrCat(assignment.rank()));
  MUSTER_RETURN_IF_ERROR(client.SetKey(own, stop));
  v1::GetKeyRequest next;
  *next.mutable_seat() = assignment.seat();
  next.set_key(absl::StrCat((assignment.rank() + 1) % assignment.size()));
  MUSTER_RETURN_IF_ERROR(client.GetKey(next, stop).status());
  v1::BeginAttemptRequest attempt;
  *attempt.mutable_seat() = assignment.seat();
  MUSTER_RETURN_IF_ERROR(client.BeginAttempt(attempt, stop).status());
  Pause(absl::Seconds(1), stop);
  return client.Report(WholeJob(assignment), stop);
}

absl::Status Serve(const std::string& address, const std::stop_token& stop) {
  MUSTER_ASSIGN_OR_RETURN(Access access, ReadCallerAccess({}));
  WorkerClient client(Endpoint{address, std::move(access)});
  v1::RegisterRequest request;
  request.set_host("simulated");
  request.set_threads(1);
  MUSTER_ASSIGN_OR_RETURN(const v1::RegisterResponse registration, client.Register(request, stop));
  v1::HeartbeatRequest heartbeat;
  heartbeat.set_token(registration.token());
  while (!stop.stop_requested()) {
    MUSTER_ASSIGN_OR_RETURN(const v1::HeartbeatResponse response, client.Heartbeat(heartbeat));
    *heartbeat.mutable_seat() = response.assignment().seat();
    if (response.assignment().has_plan()) {
      MUSTER_RETURN_IF_ERROR(Play(client, response.assignment(), stop));
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  int count = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[2], &count)) {
    std::cerr << "usage: muster-simulated-workers ADDRESS COUNT\n";
    return 2;
  }
  muster::BlockStopSignals();
  std::vector<std::jthread> workers(count);
  for (std::jthread& worker : workers) {
    worker = std::jthread([address = std::string(argv[1])](const std::stop_token& stop) {
      if (const absl::Status status = muster::Serve(address, stop); !status.ok()) {
        std::cerr << absl::StrCat("a simulated worker ended: ", status.message(), "\n");
      }
    });
  }
  while (!muster::WaitForStopSignal()) {
  }
  for (std::jthread& worker : workers) worker.request_stop();
}
