// The part of Scheduler that acts on what has become of a running job's workers.
#include <algorithm>
#include <utility>

#include "coordinator/scheduling/scheduler.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// Heartbeats tell of different moments, so a group must seem stuck across a few of them.
constexpr absl::Duration kStuckTime = absl::Milliseconds(600);
// How long a job keeps away from a worker that its others could not reach. It doubles each time.
constexpr absl::Duration kFirstShunTime = absl::Seconds(30);
constexpr absl::Duration kLongestShunTime = absl::Minutes(30);

void KeepAway(ActiveJob& job, uint64_t token) {
  ActiveJob::FailureHistory& failures = job.failures;
  failures.quarantine_time = std::clamp(2 * failures.quarantine_time, kFirstShunTime, kLongestShunTime);
  failures.quarantined[token] = failures.quarantine_time;
}

}  // namespace

absl::Status Scheduler::Mend(ActiveJob& job) {
  const auto results = std::ssize(job.generation.results);
  if (results > 0 && results == CountMembers(job.stored.seats())) return Conclude(job);

  Seating seating = Survivors(job);
  const int losses =
      seating.losses + (job.step > job.stored.furthest_step() ? 0 : job.stored.losses());
  // That allows for losing every worker three times over.
  if (!job.stored.cancelling() && seating.losses > 0 && losses >= 3 * job.stored.most_seats() + 2) {
    return Fail(job, absl::StrCat(
                         "it lost ", Count(losses, "worker"), " without getting further: ",
                         job.failures.crash.empty() ? seating.reasons.back() : job.failures.crash));
  }
  const bool stopping = job.generation.saver != 0;
  std::string stuck = job.generation.doomed;
  if (stuck.empty() && job.generation.stuck > kStuckTime) stuck = Stuck(job);
  if (!stuck.empty() && !seating.regroups && !stopping) {
    seating.reasons.push_back(stuck);
    seating.regroups = true;
    job.failures.stuck_step = job.step;
    if (job.generation.doomed.empty() && ++job.failures.stuck >= 2) Shun(job, seating);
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
    const bool quarantined = job.failures.quarantined.contains(seat.token());
    if (worker != nullptr && !worker->heartbeat.leaving() && !quarantined) {
      seating.seats.push_back(seat);
    } else if (seat.member()) {
      std::string fate = quarantined ? " was set aside" : " left";
      if (worker == nullptr) fate = " was lost: " + job.failures.losses[seat.token()];
      seating.reasons.push_back(absl::StrCat("worker ", seat.worker(), fate));
      seating.losses += worker == nullptr ? 1 : 0;
      seating.regroups = true;
    }
  }
  return seating;
}

// While one member is not waiting for the others, they may all be waiting for it, however slow.
std::string Scheduler::Stuck(const ActiveJob& job) {
  std::string broken;
  for (const v1::StoredSeat& seat : job.stored.seats()) {
    if (!seat.member() || job.generation.results.contains(seat.id())) continue;
    const v1::HeartbeatRequest& heartbeat = HeartbeatOf(seat);
    if (heartbeat.seat().generation() != job.job().generation()) return "";
    if (!heartbeat.broken().empty()) {
      broken = absl::StrCat(" (on ", seat.worker(), ", ", heartbeat.broken(), ")");
    } else if (absl::Seconds(heartbeat.stalled_seconds()) < timeout_) {
      return "";
    }
  }
  return "the workers could not reach each other" + broken;
}

void Scheduler::Shun(ActiveJob& job, Seating& seating) {
  const int members = CountMembers(seating.seats);
  if (members < 2) return;
  const v1::StoredSeat newest = ByWorth(seating.seats)[members - 1];
  KeepAway(job, newest.token());
  job.failures.stuck = 0;
  seating.reasons.push_back(absl::StrCat("worker ", newest.worker(), " was set aside"));
  std::erase_if(seating.seats,
                [&](const v1::StoredSeat& seat) { return seat.id() == newest.id(); });
}

bool Scheduler::MustStop(const ActiveJob& job, const Seating& seating) {
  if (job.stored.cancelling() || std::ssize(seating.seats) < job.floor()) return true;
  if (!job.trains()) return false;
  // A member that wants to leave may have the only copy of the state.
  const auto leaves = [&](const v1::StoredSeat& seat) {
    return seat.member() && HeartbeatOf(seat).leaving();
  };
  const auto holds = [&](const v1::StoredSeat& seat) { return HeartbeatOf(seat).holds_state(); };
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
    const v1::HeartbeatRequest& heartbeat = HeartbeatOf(seat);
    const bool hurried = job.stored.cancelling() || heartbeat.leaving();
    if (!hurried || heartbeat.saving() || generation.unsaved <= timeout_) return absl::OkStatus();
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
  const bool short_of_members = CountMembers(seating.seats) < job.floor();
  for (v1::StoredSeat& seat : seating.seats) {
    if (seat.member() || !(short_of_members || (job.MayGrow() && HeartbeatOf(seat).ready())))
      continue;
    seat.set_member(true);
    seating.reasons.push_back(absl::StrCat("worker ", seat.worker(), " joined"));
    seating.regroups = true;
  }
}

absl::Status Scheduler::TakeError(ActiveJob& job, const v1::StoredSeat& seat,
                                  std::string_view error) {
  const std::string message = absl::StrCat("on worker ", seat.worker(), ", ", error);
  if (seat.member()) return Fail(job, message);
  KeepAway(job, seat.token());
  return jobs_.Warn(job, "a worker could not join: " + message);
}

}  // namespace muster
