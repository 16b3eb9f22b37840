#include "worker/link/outbox.h"

#include <algorithm>
#include <utility>

#include "worker/link/records.h"
#include "worker/link/worker_client.h"

namespace muster {
namespace {

// The sender polls, because waking it for each epoch would cost a small job more than the epoch.
constexpr absl::Duration kInterval = absl::Milliseconds(100);
// Bounds how long one report holds the coordinator's lock.
constexpr size_t kRecordsPerReport = 2000;

}  // namespace

Outbox::Outbox(Send send, std::stop_token stop, size_t capacity)
    : send_(std::move(send)),
      stop_(std::move(stop)),
      capacity_(capacity),
      sender_([this](const std::stop_token& closing) { Drain(closing); }) {}

absl::Status Outbox::Post(EpochRecord record) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop_, [&] { return records_.size() < capacity_ || !status_.ok(); })) {
    return absl::CancelledError("stopped");
  }
  records_.push_back(std::move(record));
  return status_;
}

absl::Status Outbox::Close(v1::ReportRequest last) {
  sender_.request_stop();
  sender_.join();
  MUSTER_RETURN_IF_ERROR(status_);
  return send_(std::move(last));
}

void Outbox::Drain(const std::stop_token& closing) {
  for (bool open = true; open;) {
    open = Pause(kInterval, closing);
    std::unique_lock lock(mutex_);
    const std::vector<EpochRecord> records = std::exchange(records_, {});
    lock.unlock();
    changed_.notify_all();
    if (absl::Status status = SendRecords(records); !status.ok()) {
      lock.lock();
      status_ = std::move(status);
      changed_.notify_all();
      return;
    }
  }
}

absl::Status Outbox::SendRecords(std::span<const EpochRecord> records) {
  while (!records.empty()) {
    const auto batch = records.first(std::min(records.size(), kRecordsPerReport));
    records = records.subspan(batch.size());
    v1::ReportRequest report;
    for (const EpochRecord& record : batch) *report.add_epochs() = ToMessage(record);
    MUSTER_RETURN_IF_ERROR(send_(std::move(report)));
  }
  return absl::OkStatus();
}

}  // namespace muster
