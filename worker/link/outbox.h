#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include "core/base/status.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// Sends a member's records and checkpoints from a thread of its own, so that no step waits for the
// coordinator. It holds each epoch's record until that is acknowledged, and sends a checkpoint
// after those that were posted before it. Measurements may come from any thread, and all else from
// one.
class Outbox {
 public:
  static constexpr size_t kCapacity = 50'000;
  // Past this many that wait, step records are dropped and counted. So are device records.
  static constexpr int kMostMeasurements = 20'000;

  // Each of these tries for as long as that makes sense, and until it is stopped.
  using Send = std::function<absl::Status(v1::ReportRequest, const std::stop_token&)>;
  using Upload = std::function<absl::StatusOr<v1::Checkpoint>(const std::stop_token&)>;

  explicit Outbox(Send send, size_t capacity = kCapacity);

  void Post(v1::EpochRecord record);
  void Post(v1::StepStats record);
  // Its devices add to those that wait, and its account replaces the last. That gets the
  // cost of the checkpoints so far.
  void Post(const v1::Measured& measured);
  // For a report with nothing but `settled`, `timed` or `notice`. It replaces the same that waits.
  void Post(const v1::ReportRequest& news);
  // Takes the place of one that has not set out yet.
  void Post(Upload checkpoint);
  // Whether a checkpoint waits or is on its way.
  bool saving() const { return saving_; }

  std::vector<v1::EpochRecord> Unacknowledged();
  // Adds those of another member's records that come after the last that was posted here.
  void Adopt(std::span<const v1::EpochRecord* const> records);

  // These two end early, with CANCELLED, when `stop` is requested, and fail if a report did. While
  // the outbox is full the first holds up its member, and so the group.
  absl::Status AwaitRoom(const std::stop_token& stop);
  absl::Status Flush(const std::stop_token& stop);

 private:
  absl::Status Await(const std::function<bool()>& ready, const std::stop_token& stop);
  bool Empty() const { return records_.empty() && !news_ && !measured_ && !saving_ && !sending_; }
  void Drain(const std::stop_token& closing);
  absl::Status SendSome(std::unique_lock<std::mutex>& lock, const std::stop_token& closing);

  const Send send_;
  const size_t capacity_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<v1::EpochRecord> records_;
  int64_t last_epoch_ = 0;  // That was posted.
  std::optional<v1::ReportRequest> news_;
  std::optional<v1::Measured> measured_;
  int64_t measured_sent_ = 0;
  std::atomic<double> upload_cpu_seconds_ = 0;
  Upload checkpoint_;
  int64_t checkpoint_epoch_ = 0;  // The last that was posted before it.
  std::atomic<bool> saving_ = false;
  bool sending_ = false;
  bool hurried_ = false;
  absl::Status status_;
  std::jthread sender_;
};

}  // namespace muster
