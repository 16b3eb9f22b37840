#include "coordinator/scheduler.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/wire/logging.h"
#include "core/wire/messages.h"
#include "core/wording.h"

namespace muster {
namespace {

// Workers need a moment to find a coordinator that has come back.
constexpr absl::Duration kRestartGrace = absl::Seconds(5);
// Heartbeats tell of different moments, so a group must seem stuck across a few of them.
constexpr absl::Duration kStuckTime = absl::Milliseconds(600);
// How long a job keeps away from a worker that its others could not reach. It doubles each time.
constexpr absl::Duration kFirstShunTime = absl::Seconds(30);
constexpr absl::Duration kLongestShunTime = absl::Minutes(30);

int Members(const auto& seats) {
  return static_cast<int>(std::ranges::count_if(seats, &v1::StoredSeat::member));
}

const v1::WorkerRange& RangeOf(const ActiveJob& job) {
  return job.plan->spec().resources().workers();
}

int FloorOf(const ActiveJob& job) { return std::max(1, RangeOf(job).floor()); }

void KeepAway(ActiveJob& job, uint64_t token) {
  ActiveJob::Troubles& troubles = job.troubles;
  troubles.shun_time = std::clamp(2 * troubles.shun_time, kFirstShunTime, kLongestShunTime);
  troubles.shunned[token] = troubles.shun_time;
}

// A new member would only make the others score the model again.
bool MayGrow(const ActiveJob& job) {
  return job.trains() && job.job().epoch() < job.job().epochs() && job.generation.results.empty() &&
         job.generation.saver == 0;
}

}  // namespace

Scheduler::Scheduler(JobTable& jobs, Roster& roster, BlobStore& blobs, absl::Duration timeout)
    : jobs_(jobs), roster_(roster), blobs_(blobs), timeout_(timeout) {
  for (ActiveJob& job : jobs_.active()) {
    for (const v1::StoredSeat& seat : job.stored.seats()) {
      roster_.Restore(seat, job.job().job_id(), kRestartGrace);
    }
    // Its rendezvous store is gone.
    if (job.stored.has_change()) job.generation.doomed = "the coordinator restarted";
  }
}

absl::Status Scheduler::Reconcile() {
  absl::Status status;
  for (auto next = jobs_.active().begin(); next != jobs_.active().end();) {
    ActiveJob& job = *next++;
    if (!job.stored.seats().empty() || job.stored.cancelling()) status.Update(Mend(job));
  }
  MUSTER_RETURN_IF_ERROR(status);
  return Place();
}

void Scheduler::Tick(absl::Duration elapsed) {
  std::vector<uint64_t> silent;
  for (Roster::Worker& worker : roster_.workers()) {
    worker.silence += elapsed;
    if (worker.silence > timeout_) silent.push_back(worker.token);
  }
  for (const uint64_t token : silent) {
    Drop(token, absl::StrCat("it was silent for ", absl::FormatDuration(timeout_)));
  }
  for (ActiveJob& job : jobs_.active()) {
    const bool stuck = !job.stored.seats().empty() && !Stuck(job).empty();
    job.generation.stuck = stuck ? job.generation.stuck + elapsed : absl::ZeroDuration();
    if (job.generation.saver != 0) job.generation.unsaved += elapsed;
    for (auto& [token, left] : job.troubles.shunned) left -= elapsed;
    std::erase_if(job.troubles.shunned,
                  [](const auto& entry) { return entry.second <= absl::ZeroDuration(); });
  }
}

const Roster::Worker& Scheduler::Register(const v1::RegisterRequest& request) {
  if (request.supervisor() == 0) return roster_.Add(request);
  const std::string end = "its process " + request.last_exit();
  const auto earlier = std::ranges::find_if(roster_.workers(), [&](const Roster::Worker& worker) {
    return worker.registration.supervisor() == request.supervisor();
  });
  if (earlier != roster_.workers().end()) {
    Drop(earlier->token, request.last_exit().empty() ? "it registered again" : end);
  }
  for (ActiveJob& job : jobs_.active()) {
    if (job.troubles.supervisors.erase(request.supervisor()) > 0 && !request.last_exit().empty()) {
      job.troubles.crash = absl::StrCat("on ", request.host(), ", ", end);
    }
  }
  return roster_.Add(request);
}

bool Scheduler::Hear(Roster::Worker& worker, const v1::HeartbeatRequest& standing) {
  const v1::HeartbeatRequest before = std::exchange(worker.standing, standing);
  worker.silence = absl::ZeroDuration();
  ActiveJob* job = worker.job_id.empty() ? nullptr : jobs_.FindActive(worker.job_id);
  if (job != nullptr && job->FindSeat(standing.seat().id()) != nullptr) {
    job->step = std::max(job->step, standing.step());
    // Those that were stuck may have been a step further than they had said.
    if (job->step > job->troubles.stuck_step + 1) job->troubles.stuck = 0;
  }
  return standing.leaving() || standing.ready() != before.ready();
}

void Scheduler::Drop(uint64_t token, std::string_view why) {
  const Roster::Worker* worker = roster_.Find(token);
  if (worker == nullptr) return;
  Log().Worker(worker->name).Warning(absl::StrCat("lost: ", why));
  if (ActiveJob* job = jobs_.FindActive(worker->job_id)) {
    job->troubles.losses[token] = why;
    job->troubles.supervisors.insert(worker->registration.supervisor());
  }
  roster_.Remove(token);
}

v1::HeartbeatResponse Scheduler::AssignmentOf(uint64_t token) {
  v1::HeartbeatResponse response;
  const Roster::Worker* worker = roster_.Find(token);
  if (worker == nullptr || worker->job_id.empty()) return response;
  const ActiveJob& job = *jobs_.FindActive(worker->job_id);
  const auto& seats = job.stored.seats();
  const auto own = std::ranges::find(seats, token, &v1::StoredSeat::token);
  v1::Assignment& assignment = *response.mutable_assignment();
  v1::Seat& seat = *assignment.mutable_seat();
  seat.set_job_id(worker->job_id);
  seat.set_id(own->id());
  seat.set_save(job.generation.saver == own->id());
  assignment.set_size(seats.size());
  if (!own->member() || job.generation.saver != 0) return response;
  seat.set_generation(job.job().generation());
  assignment.set_rank(Members(std::ranges::subrange(seats.begin(), own)));
  assignment.set_size(Members(seats));
  return response;
}

const v1::HeartbeatRequest& Scheduler::StandingOf(const v1::StoredSeat& seat) {
  const Roster::Worker* worker = roster_.Find(seat.token());
  return worker != nullptr && worker->standing.seat().id() == seat.id()
             ? worker->standing
             : v1::HeartbeatRequest::default_instance();
}

absl::Status Scheduler::Mend(ActiveJob& job) {
  const auto results = std::ssize(job.generation.results);
  if (results > 0 && results == Members(job.stored.seats())) return Conclude(job);

  Seating seating = Survivors(job);
  const int losses =
      seating.losses + (job.step > job.stored.furthest_step() ? 0 : job.stored.losses());
  // That allows for losing every worker three times over.
  if (!job.stored.cancelling() && seating.losses > 0 && losses >= 3 * job.stored.most_seats() + 2) {
    return Fail(job, absl::StrCat(
                         "it lost ", Count(losses, "worker"), " without getting further: ",
                         job.troubles.crash.empty() ? seating.reasons.back() : job.troubles.crash));
  }
  const bool stopping = job.generation.saver != 0;
  std::string stuck = job.generation.doomed;
  if (stuck.empty() && job.generation.stuck > kStuckTime) stuck = Stuck(job);
  if (!stuck.empty() && !seating.regroups && !stopping) {
    seating.reasons.push_back(stuck);
    seating.regroups = true;
    job.troubles.stuck_step = job.step;
    if (job.generation.doomed.empty() && ++job.troubles.stuck >= 2) Shun(job, seating);
  }
  if (stopping || MustStop(job, seating)) return Stop(job, std::move(seating));
  Promote(job, seating);
  if (!seating.regroups && std::ssize(seating.seats) == job.stored.seats_size()) {
    return absl::OkStatus();
  }
  return Seat(job, seating);
}

Scheduler::Seating Scheduler::Survivors(ActiveJob& job) {
  Seating seating;
  for (const v1::StoredSeat& seat : job.stored.seats()) {
    const Roster::Worker* worker = roster_.Find(seat.token());
    const bool shunned = job.troubles.shunned.contains(seat.token());
    if (worker != nullptr && !worker->standing.leaving() && !shunned) {
      seating.seats.push_back(seat);
    } else if (seat.member()) {
      std::string fate = shunned ? " was set aside" : " left";
      if (worker == nullptr) fate = " was lost: " + job.troubles.losses[seat.token()];
      seating.reasons.push_back(absl::StrCat("worker ", seat.worker(), fate));
      seating.losses += worker == nullptr ? 1 : 0;
      seating.regroups = true;
    }
  }
  return seating;
}

// While one member is not waiting for the others, they may all be waiting for it, however slow.
std::string Scheduler::Stuck(const ActiveJob& job) {
  std::string reason = "the workers could not reach each other";
  std::string broken;
  for (const v1::StoredSeat& seat : job.stored.seats()) {
    if (!seat.member() || job.generation.results.contains(seat.id())) continue;
    const v1::HeartbeatRequest& standing = StandingOf(seat);
    if (standing.seat().generation() != job.job().generation()) return "";
    if (!standing.broken().empty()) {
      broken = absl::StrCat(" (on ", seat.worker(), ", ", standing.broken(), ")");
    } else if (absl::Seconds(standing.stalled_seconds()) < timeout_) {
      return "";
    }
  }
  return reason + broken;
}

std::vector<v1::StoredSeat> Scheduler::ByWorth(std::vector<v1::StoredSeat> seats) {
  std::ranges::stable_sort(seats, std::greater(), [this](const v1::StoredSeat& seat) {
    return std::pair(seat.member(), StandingOf(seat).holds_state());
  });
  return seats;
}

void Scheduler::Shun(ActiveJob& job, Seating& seating) {
  const int members = Members(seating.seats);
  if (members < 2) return;
  const v1::StoredSeat newest = ByWorth(seating.seats)[members - 1];
  KeepAway(job, newest.token());
  job.troubles.stuck = 0;
  seating.reasons.push_back(absl::StrCat("worker ", newest.worker(), " was set aside"));
  std::erase_if(seating.seats,
                [&](const v1::StoredSeat& seat) { return seat.id() == newest.id(); });
}

bool Scheduler::MustStop(const ActiveJob& job, const Seating& seating) {
  if (job.stored.cancelling() || std::ssize(seating.seats) < FloorOf(job)) return true;
  if (!job.trains()) return false;
  // A member that wants to leave may have the only copy of the state.
  const auto leaves = [&](const v1::StoredSeat& seat) {
    return seat.member() && StandingOf(seat).leaving();
  };
  const auto holds = [&](const v1::StoredSeat& seat) { return StandingOf(seat).holds_state(); };
  return std::ranges::any_of(job.stored.seats(), leaves) &&
         std::ranges::none_of(seating.seats, holds);
}

absl::Status Scheduler::Stop(ActiveJob& job, Seating seating) {
  ActiveJob::Generation& generation = job.generation;
  const bool saved = std::ranges::any_of(generation.saved, [](auto entry) { return entry.second; });
  std::vector<v1::StoredSeat> asked =
      ByWorth({job.stored.seats().begin(), job.stored.seats().end()});
  std::ranges::stable_partition(asked,
                                [&](const auto& seat) { return seat.id() == generation.saver; });
  for (const v1::StoredSeat& seat : asked) {
    if (!job.trains() || saved) break;
    if (!seat.member() || roster_.Find(seat.token()) == nullptr ||
        generation.saved.contains(seat.id()))
      continue;
    if (std::exchange(generation.saver, seat.id()) != seat.id()) generation.unsaved = {};
    // Whoever asked for the stop should not wait for a step that hangs.
    const v1::HeartbeatRequest& standing = StandingOf(seat);
    const bool hurried = job.stored.cancelling() || standing.leaving();
    if (!hurried || standing.saving() || generation.unsaved <= timeout_) return absl::OkStatus();
    generation.saved[seat.id()] = false;
  }
  if (job.stored.cancelling()) {
    v1::MemberResult result;
    result.mutable_finished()->set_state(v1::JOB_STATE_CANCELLED);
    return Finish(job, result);
  }
  seating.seats.clear();
  return Seat(job, seating);
}

void Scheduler::Promote(const ActiveJob& job, Seating& seating) {
  const bool short_of_members = Members(seating.seats) < FloorOf(job);
  for (v1::StoredSeat& seat : seating.seats) {
    if (seat.member() || !(short_of_members || (MayGrow(job) && StandingOf(seat).ready())))
      continue;
    seat.set_member(true);
    seating.reasons.push_back(absl::StrCat("worker ", seat.worker(), " joined"));
    seating.regroups = true;
  }
}

absl::Status Scheduler::Conclude(ActiveJob& job) {
  v1::MemberResult all;
  for (int rank = 0; const v1::StoredSeat& seat : job.stored.seats()) {
    if (!seat.member()) continue;
    const v1::MemberResult& result = job.generation.results.at(seat.id());
    if (rank++ == 0) {
      all = result;
      continue;
    }
    if (result.finished().weights_sha256() != all.finished().weights_sha256()) {
      return Fail(job, absl::StrCat("workers ", job.job().workers(0), " and ", seat.worker(),
                                    " ended with different weights"));
    }
    all.mutable_predictions()->MergeFrom(result.predictions());
    if (result.finished().data_wait_seconds() > all.finished().data_wait_seconds()) {
      all.mutable_finished()->set_data_wait_seconds(result.finished().data_wait_seconds());
    }
  }
  all.mutable_finished()->set_state(v1::JOB_STATE_SUCCEEDED);
  MUSTER_RETURN_IF_ERROR(Finish(job, all));
  for (const v1::Artifact& artifact : all.artifacts()) blobs_.Settle(artifact.digest());
  for (const std::string& digest : all.predictions()) blobs_.Settle(digest);
  return absl::OkStatus();
}

absl::Status Scheduler::Fail(ActiveJob& job, std::string_view error) {
  v1::MemberResult result;
  result.mutable_finished()->set_state(v1::JOB_STATE_FAILED);
  result.mutable_finished()->set_error(error);
  return Finish(job, result);
}

absl::Status Scheduler::TakeError(ActiveJob& job, const v1::StoredSeat& seat,
                                  std::string_view error) {
  const std::string message = absl::StrCat("on worker ", seat.worker(), ", ", error);
  if (seat.member()) return Fail(job, message);
  KeepAway(job, seat.token());
  return jobs_.Warn(job, "a worker could not join: " + message);
}

absl::Status Scheduler::Finish(ActiveJob& job, const v1::MemberResult& result) {
  const v1::StoredJob before = job.stored;
  MUSTER_RETURN_IF_ERROR(jobs_.Finish(job, result));
  Release(before);
  return absl::OkStatus();
}

absl::Status Scheduler::Seat(ActiveJob& job, const Seating& seating) {
  const v1::StoredJob before = job.stored;
  MUSTER_RETURN_IF_ERROR(jobs_.Seat(job, seating));
  Release(before);
  for (const v1::StoredSeat& seat : seating.seats) {
    roster_.Find(seat.token())->job_id = job.job().job_id();
  }
  if (seating.regroups || seating.seats.empty()) job.generation = {};
  job.troubles.losses.clear();
  return absl::OkStatus();
}

void Scheduler::Release(const v1::StoredJob& stored) {
  for (const v1::StoredSeat& seat : stored.seats()) {
    if (Roster::Worker* worker = roster_.Find(seat.token())) worker->job_id.clear();
  }
}

absl::Status Scheduler::Place() {
  std::vector<Roster::Worker*> workers;
  std::vector<Offer> offers;
  absl::flat_hash_map<uint64_t, size_t> index_of;
  for (Roster::Worker& worker : roster_.workers()) {
    index_of[worker.token] = workers.size();
    workers.push_back(&worker);
    offers.push_back({worker.registration.threads(), !worker.standing.leaving()});
  }
  std::vector<ActiveJob*> jobs;
  std::vector<Demand> demands;
  for (ActiveJob& job : jobs_.active()) {
    jobs.push_back(&job);
    Demand& demand = demands.emplace_back(RangeOf(job).min(), RangeOf(job).max(),
                                          job.plan->spec().resources().threads());
    for (const v1::StoredSeat& seat :
         ByWorth({job.stored.seats().begin(), job.stored.seats().end()})) {
      if (index_of.contains(seat.token())) demand.held.push_back(index_of[seat.token()]);
    }
    for (const auto& [token, left] : job.troubles.shunned) {
      if (index_of.contains(token)) demand.shuns.push_back(index_of[token]);
    }
    const auto held = static_cast<int>(demand.held.size());
    if (held == 0 && job.stored.started()) demand.min_workers = FloorOf(job);
    if (held > 0 && !MayGrow(job)) demand.min_workers = demand.max_workers = held;
  }

  const std::vector<Placement> placements = PlaceJobs(demands, offers);
  // A job gives a worker up before another is given it.
  for (const bool shrinking : {true, false}) {
    for (size_t j = 0; j < jobs.size(); ++j) {
      const std::vector<size_t>& members = placements[j].members;
      std::vector<Roster::Worker*> chosen;
      for (const size_t w : members) {
        if (!shrinking || std::ranges::count(demands[j].held, w) > 0) chosen.push_back(workers[w]);
      }
      if (!chosen.empty()) {
        MUSTER_RETURN_IF_ERROR(Apply(*jobs[j], chosen));
      } else if (members.empty() && !shrinking) {
        MUSTER_RETURN_IF_ERROR(jobs_.Wait(*jobs[j], placements[j].reason));
      }
    }
  }
  return absl::OkStatus();
}

// Gives a job just these workers. In a running job, the new ones stand by until they have loaded
// it.
absl::Status Scheduler::Apply(ActiveJob& job, const std::vector<Roster::Worker*>& workers) {
  if (job.generation.saver != 0 || std::ssize(workers) == job.stored.seats_size()) {
    return absl::OkStatus();
  }
  const bool starts = job.stored.seats().empty();
  Seating seating{.regroups = starts};
  for (const v1::StoredSeat& seat : job.stored.seats()) {
    if (std::ranges::count(workers, seat.token(), &Roster::Worker::token) > 0) {
      seating.seats.push_back(seat);
    } else if (seat.member()) {
      seating.reasons.push_back(absl::StrCat("worker ", seat.worker(), " went to a waiting job"));
      seating.regroups = true;
    }
  }
  for (const Roster::Worker* worker : workers) {
    if (worker->job_id == job.job().job_id()) continue;
    v1::StoredSeat& seat = seating.seats.emplace_back();
    seat.set_id(roster_.NewId());
    seat.set_token(worker->token);
    seat.set_worker(worker->name);
    *seat.mutable_registration() = worker->registration;
    seat.set_member(starts);
  }
  Promote(job, seating);
  return Seat(job, seating);
}

}  // namespace muster
