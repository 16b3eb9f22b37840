#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "core/status.h"
#include "muster/v1/worker_service.pb.h"
#include "worker/engine/trainer.h"

namespace muster {

// Sends a member's epoch records from a thread of its own, in batches, so that no step waits for
// the coordinator. It is bounded: when it is full, Post waits, and the group with it. Nothing is
// dropped.
class Outbox {
 public:
  static constexpr size_t kCapacity = 50'000;

  // Delivers one report, trying for as long as that makes sense.
  using Send = std::function<absl::Status(v1::ReportRequest)>;

  // A wait for room ends when `stop` is requested.
  Outbox(Send send, std::stop_token stop, size_t capacity = kCapacity);

  // Fails if an earlier report did.
  absl::Status Post(EpochRecord record);

  // Sends what is left and then `last`, and returns once they are acknowledged.
  absl::Status Close(v1::ReportRequest last);

 private:
  void Drain(const std::stop_token& closing);
  absl::Status SendRecords(std::span<const EpochRecord> records);

  const Send send_;
  const std::stop_token stop_;
  const size_t capacity_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<EpochRecord> records_;
  absl::Status status_;
  std::jthread sender_;
};

}  // namespace muster
