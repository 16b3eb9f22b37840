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

// The live workers. Only those with a seat are stored, by their job; the others register again with
// a new coordinator. One thread at a time.
class Roster {
 public:
  struct Worker {
    uint64_t token = 0;
    std::string name;
    v1::RegisterRequest registration;
    std::string job_id;              // Empty when idle.
    v1::HeartbeatRequest heartbeat;  // Its last heartbeat.
    absl::Duration silence;          // Since then.
  };

  // Names the worker after its host, with the lowest number that is free.
  const Worker& Add(const v1::RegisterRequest& request);
  // For a worker that an earlier coordinator knew, which may stay silent for `grace` more.
  void Restore(const v1::StoredSeat& seat, const std::string& job_id, absl::Duration grace);
  void Remove(uint64_t token);

  // Null if there is none.
  Worker* Find(uint64_t token);
  const Worker* Find(uint64_t token) const;

  // The last heartbeat of a seat's worker, or an empty one if that was sent from another seat.
  const v1::HeartbeatRequest& HeartbeatOf(const v1::StoredSeat& seat) const;

  // Orders seats by how likely they are to hold their job's state.
  std::vector<v1::StoredSeat> StateHoldersFirst(std::vector<v1::StoredSeat> seats) const;

  // In order of registration.
  std::list<Worker>& workers() { return workers_; }

  // Never 0.
  uint64_t NewId() { return absl::Uniform<uint64_t>(random_) | 1; }

 private:
  Worker& Insert(Worker worker);

  std::list<Worker> workers_;
  absl::flat_hash_map<uint64_t, std::list<Worker>::iterator> by_token_;
  absl::BitGen random_;
};

}  // namespace muster
