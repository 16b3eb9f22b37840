#include "coordinator/scheduling/roster.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/logging.h"
#include "core/base/wording.h"

namespace muster {

const Roster::Worker& Roster::Add(const v1::RegisterRequest& request) {
  Worker worker{.token = NewId(), .registration = request};
  for (int number = 0;
       worker.name.empty() || std::ranges::count(workers_, worker.name, &Worker::name) > 0;
       ++number) {
    worker.name = absl::StrCat(request.host(), "-", number);
  }
  Log()
      .Worker(worker.name)
      .Info(absl::StrCat("joined, with ", request.device(), " and ",
                         Count(request.threads(), "thread")));
  return Insert(std::move(worker));
}

void Roster::Restore(const v1::StoredSeat& seat, const std::string& job_id, absl::Duration grace) {
  if (Find(seat.token()) != nullptr) return;
  Insert({seat.token(), seat.worker(), seat.registration(), job_id, {}, -grace});
}

Roster::Worker& Roster::Insert(Worker worker) {
  const auto place = workers_.insert(workers_.end(), std::move(worker));
  by_token_[place->token] = place;
  return *place;
}

void Roster::Remove(uint64_t token) {
  if (const auto entry = by_token_.extract(token)) workers_.erase(entry.mapped());
}

Roster::Worker* Roster::Find(uint64_t token) {
  const auto found = by_token_.find(token);
  return found == by_token_.end() ? nullptr : &*found->second;
}

const Roster::Worker* Roster::Find(uint64_t token) const {
  const auto found = by_token_.find(token);
  return found == by_token_.end() ? nullptr : &*found->second;
}

const v1::HeartbeatRequest& Roster::HeartbeatOf(const v1::StoredSeat& seat) const {
  const Worker* worker = Find(seat.token());
  return worker != nullptr && worker->heartbeat.seat().id() == seat.id()
             ? worker->heartbeat
             : v1::HeartbeatRequest::default_instance();
}

std::vector<v1::StoredSeat> Roster::StateHoldersFirst(std::vector<v1::StoredSeat> seats) const {
  std::ranges::stable_sort(seats, std::greater(), [this](const v1::StoredSeat& seat) {
    return std::pair(seat.member(), HeartbeatOf(seat).holds_state());
  });
  return seats;
}

}  // namespace muster
