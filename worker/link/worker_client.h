#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/time/time.h"
#include "core/base/range.h"
#include "core/base/status.h"
#include "core/rpc/access.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// A worker's RPC client for the coordinator. It owns the connections. Heartbeats have a connection
// to themselves, so that they never queue behind bulk data. Any thread may call it, and a call ends
// when its `stop` is requested.
class WorkerClient {
 public:
  // Giving up on a heartbeat ends the registration, so this outlasts a coordinator's hiccups.
  static constexpr absl::Duration kHeartbeatTimeout = absl::Seconds(20);

  explicit WorkerClient(Endpoint coordinator);
  ~WorkerClient();

  // Opens the connections, unless they are open. Register does so itself.
  absl::Status Open();
  // Register and Heartbeat do not retry: they fail while the coordinator is away.
  absl::StatusOr<v1::RegisterResponse> Register(const v1::RegisterRequest& request,
                                                const std::stop_token& stop);
  absl::StatusOr<v1::HeartbeatResponse> Heartbeat(const v1::HeartbeatRequest& request,
                                                  absl::Duration timeout = kHeartbeatTimeout);

  // Whether the coordinator is back with TLS where it had none, or the other way round.
  bool TransportHasChanged() const;
  // Closes the connections, so that the next Register negotiates the transport anew. No other call
  // may be under way.
  void Disconnect();

  // The calls from Report to GetBlock retry for as long as the coordinator is away.
  absl::Status Report(const v1::ReportRequest& request, const std::stop_token& stop);
  absl::StatusOr<v1::BeginAttemptResponse> BeginAttempt(const v1::BeginAttemptRequest& request,
                                                        const std::stop_token& stop);
  absl::StatusOr<v1::GetSegmentsResponse> GetSegments(const v1::GetSegmentsRequest& request,
                                                      const std::stop_token& stop);
  absl::StatusOr<v1::NextTrialResponse> NextTrial(const v1::NextTrialRequest& request,
                                                  const std::stop_token& stop);
  absl::Status SetKey(const v1::SetKeyRequest& request, const std::stop_token& stop);
  absl::StatusOr<std::string> GetKey(const v1::GetKeyRequest& request, const std::stop_token& stop);
  absl::StatusOr<std::string> GetBlob(const std::string& digest, const std::stop_token& stop);
  absl::StatusOr<std::string> PutBlob(std::string_view bytes, const std::stop_token& stop);
  absl::StatusOr<std::string> GetBlock(const std::string& dataset, Range bytes,
                                       const std::stop_token& stop);

  // The total size of the blocks that GetBlock has returned.
  const std::atomic<int64_t>& fetched_bytes() const { return fetched_bytes_; }

 private:
  struct Channels;
  Endpoint coordinator_;
  std::unique_ptr<Channels> channels_;  // Made by Open, which must be the first call.
  std::atomic<int64_t> fetched_bytes_;
};

// Sleeps, unless `stop` is requested first. Returns whether it slept the whole time.
bool Pause(absl::Duration time, const std::stop_token& stop);

}  // namespace muster
