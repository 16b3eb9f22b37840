#include "worker/link/agent.h"

#include <unistd.h>

#include <chrono>
#include <future>
#include <utility>

#include "core/wire/exit_codes.h"
#include "core/wire/logging.h"
#include "core/wire/messages.h"
#include "worker/link/member.h"

namespace muster {
namespace {

constexpr absl::Duration kRetryPause = absl::Milliseconds(100);
// Shorter than the coordinator's patience, because no heartbeat is sent meanwhile.
constexpr std::chrono::seconds kStopLimit(3);

// A job must never wait for a member that has quietly given up. If this process ends instead, by an
// exception too, the coordinator sees the worker go.
void RunMemberOrExit(const MemberContext& context, const v1::Assignment& assignment,
                     const std::stop_token& stop) noexcept {
  const absl::Status reported = RunMember(context, assignment, stop);
  if (reported.ok()) return;
  context.log.Error(absl::StrCat("cannot report, so ending this process: ", reported.message()));
  _exit(kExitJobFailed);
}

class LinkAgent : public Agent {
 public:
  LinkAgent(AgentOptions options, BlockCache cache)
      : options_(std::move(options)), cache_(std::move(cache)), client_(options_.coordinator) {}

  void Serve(const std::stop_token& stop) override {
    while (!stop.stop_requested()) {
      const absl::Status status = registration_.worker().empty() ? Register(stop) : Heartbeat(stop);
      if (status.ok() || stop.stop_requested()) continue;
      if (absl::IsNotFound(status)) {
        log_.Warning("the coordinator has dropped this worker; registering again");
        EndJob();
        registration_.Clear();
      } else if (std::exchange(trouble_, status.code()) != status.code()) {
        log_.Warning(absl::StrCat("cannot reach the coordinator at ", options_.coordinator,
                                  ", and will keep trying: ", status.message()));
      }
      connected_ = false;
      Pause(kRetryPause, stop);
    }
    EndJob();
    log_.Info("stopped");
  }

  std::vector<Metric> CollectMetrics() const override {
    const auto metric = [](const char* name, const char* help, const auto& value) {
      return Metric{name, help, {{.value = static_cast<double>(value.load())}}};
    };
    return {metric("muster_worker_connected", "1 while the coordinator answers.", connected_),
            metric("muster_worker_busy", "1 while the worker holds a job.", busy_),
            metric("muster_worker_steps_total", "Steps taken part in.", progress_.steps_total),
            metric("muster_worker_samples_total", "Samples that this worker has trained on.",
                   progress_.samples_total),
            metric("muster_worker_fetched_bytes_total",
                   "Bytes of datasets fetched from the coordinator.", client_.fetched_bytes())};
  }

 private:
  absl::Status Register(const std::stop_token& stop) {
    v1::RegisterRequest request;
    request.set_host(options_.host);
    request.set_device(options_.device);
    request.set_threads(options_.threads);
    MUSTER_ASSIGN_OR_RETURN(registration_, client_.Register(request, stop));
    log_ = Log().Worker(registration_.worker());
    log_.Info(absl::StrCat("registered with ", options_.coordinator, " from process ", getpid()));
    connected_ = true;
    return absl::OkStatus();
  }

  absl::Status Heartbeat(const std::stop_token& stop) {
    v1::HeartbeatRequest request;
    request.set_token(registration_.token());
    *request.mutable_group() = group_;
    request.set_step(progress_.step);
    MUSTER_ASSIGN_OR_RETURN(const v1::HeartbeatResponse response, client_.Heartbeat(request, stop));
    trouble_ = absl::StatusCode::kOk;
    connected_ = true;
    if (SameGroup(response.assignment().group(), group_)) return absl::OkStatus();
    EndJob();
    if (response.has_assignment()) StartJob(response.assignment());
    return absl::OkStatus();
  }

  void StartJob(const v1::Assignment& assignment) {
    group_ = assignment.group();
    job_stop_ = std::stop_source();
    progress_.step = 0;
    busy_ = true;
    JobLog().Info(absl::StrCat("starting as rank ", assignment.rank(), " of ", assignment.size()));
    job_ = std::async(
        std::launch::async, RunMemberOrExit,
        MemberContext{options_, client_, cache_, progress_, registration_.token(), JobLog()},
        assignment, job_stop_.get_token());
  }

  void EndJob() {
    if (!job_.valid()) return;
    job_stop_.request_stop();
    if (job_.wait_for(kStopLimit) == std::future_status::timeout) {
      JobLog().Error("the job does not stop; ending this process");
      _exit(kExitJobFailed);
    }
    job_.get();
    JobLog().Info(absl::StrCat("left the job at step ", progress_.step.load()));
    group_.Clear();
    busy_ = false;
  }

  Log JobLog() const { return Log().Job(group_.job_id()).Worker(registration_.worker()); }

  const AgentOptions options_;
  BlockCache cache_;
  WorkerClient client_;
  Progress progress_;
  std::atomic<bool> connected_;
  std::atomic<bool> busy_;

  // Only Serve's thread touches the rest.
  Log log_;
  absl::StatusCode trouble_ = absl::StatusCode::kOk;  // Logged once, not at every retry.
  v1::RegisterResponse registration_;
  v1::Group group_;
  std::stop_source job_stop_;
  std::future<void> job_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Agent>> Agent::Create(const AgentOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(BlockCache cache,
                          BlockCache::Open(options.cache_dir, options.cache_bytes));
  return std::make_unique<LinkAgent>(options, std::move(cache));
}

}  // namespace muster
