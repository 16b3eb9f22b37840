#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/random/random.h"
#include "absl/time/time.h"
#include "muster/v1/stored.pb.h"

namespace muster {

// The registry of live workers. It owns them, and a Worker stays at its address until it is
// removed. Only workers with a seat are stored, with their job; the others register again with a
// new coordinator. One thread at a time may call it.
class Roster {
 public:
  struct Worker {
    uint64_t token = 0;
    std::string name;
    v1::RegisterRequest registration;
    std::string job_id;              // Empty when idle.
    v1::HeartbeatRequest heartbeat;  // Its last heartbeat.
    absl::Duration silence;          // The time since its last heartbeat.
  };

  // Adds a worker, which is named after its host with the lowest number that is free.
  const Worker& Add(const v1::RegisterRequest& request);
  // Adds a worker that an earlier coordinator had seated. It may stay silent for `grace` beyond the
  // usual timeout.
  void Restore(const v1::StoredSeat& seat, const std::string& job_id, absl::Duration grace);
  void Remove(uint64_t token);

  // Returns null if no worker has the token.
  Worker* Find(uint64_t token);
  const Worker* Find(uint64_t token) const;

  // The last heartbeat of a seat's worker, or an empty one if that was sent from another seat.
  const v1::HeartbeatRequest& HeartbeatOf(const v1::StoredSeat& seat) const;

  // Sorts seats so that those most likely to hold their job's state come first.
  std::vector<v1::StoredSeat> StateHoldersFirst(std::vector<v1::StoredSeat> seats) const;

  // The workers, in order of registration.
  std::list<Worker>& workers() { return workers_; }

  // Returns a random id for a worker or a seat. It is never 0.
  uint64_t NewId() { return absl::Uniform<uint64_t>(random_) | 1; }

 private:
  Worker& Insert(Worker worker);

  std::list<Worker> workers_;
  absl::flat_hash_map<uint64_t, std::list<Worker>::iterator> by_token_;
  absl::BitGen random_;
};

}  // namespace muster
