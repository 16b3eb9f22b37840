#include "worker/link/worker_client.h"

#include <condition_variable>
#include <mutex>

#include "core/rpc/blob_client.h"
#include "core/rpc/rpc.h"
#include "core/rpc/transport.h"
#include "muster/v1/blob_service.grpc.pb.h"
#include "muster/v1/worker_service.grpc.pb.h"

namespace muster {
namespace {

using Stub = v1::WorkerService::Stub;

constexpr absl::Duration kCallTimeout = absl::Seconds(60);
constexpr absl::Duration kConnectTimeout = absl::Seconds(3);
constexpr absl::Duration kCallRetryPause = absl::Milliseconds(200);

template <typename Attempt>
auto Retry(const std::stop_token& stop, const Attempt& attempt) {
  while (true) {
    auto result = attempt();
    // A coordinator that shuts down cancels the calls that outlast it.
    const bool away = absl::IsUnavailable(result.status()) ||
                      absl::IsDeadlineExceeded(result.status()) ||
                      absl::IsCancelled(result.status());
    if (!away || !Pause(kCallRetryPause, stop)) return result;
  }
}

}  // namespace

bool Pause(absl::Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoNanoseconds(time),
                                         [] { return false; });
  return !stop.stop_requested();
}

struct WorkerClient::Channels {
  std::shared_ptr<grpc::Channel> bulk_channel;
  v1::BlobService::Stub blobs{bulk_channel};
  Stub bulk;
  Stub heartbeats;
  bool has_tls;

  explicit Channels(const Endpoint& coordinator)
      : bulk_channel(Connect(coordinator, "worker")),
        bulk(bulk_channel),
        heartbeats(Connect(coordinator, "worker")),
        has_tls(!coordinator.access.tls_ca.empty()) {}

  template <typename Method, typename Request>
  auto CallWithRetry(Method method, const Request& request, const std::stop_token& stop) {
    return Retry(stop,
                 [&] { return Call(bulk, method, request, CallContext(kCallTimeout, stop)); });
  }
};

WorkerClient::WorkerClient(Endpoint coordinator) : coordinator_(std::move(coordinator)) {}

WorkerClient::~WorkerClient() = default;

absl::Status WorkerClient::Open() {
  if (channels_ != nullptr) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const Endpoint negotiated,
                          NegotiateTransport(coordinator_, kConnectTimeout));
  channels_ = std::make_unique<Channels>(negotiated);
  return absl::OkStatus();
}

absl::StatusOr<v1::RegisterResponse> WorkerClient::Register(const v1::RegisterRequest& request,
                                                            const std::stop_token& stop) {
  MUSTER_RETURN_IF_ERROR(Open());
  return Call(channels_->heartbeats, &Stub::Register, request, CallContext(kCallTimeout, stop));
}

absl::StatusOr<v1::HeartbeatResponse> WorkerClient::Heartbeat(const v1::HeartbeatRequest& request,
                                                              absl::Duration timeout) {
  return Call(channels_->heartbeats, &Stub::Heartbeat, request, CallContext(timeout));
}

bool WorkerClient::TransportHasChanged() const {
  if (channels_ == nullptr) return false;
  const absl::StatusOr<Endpoint> negotiated = NegotiateTransport(coordinator_, absl::Seconds(1));
  return negotiated.ok() && negotiated->access.tls_ca.empty() == channels_->has_tls;
}

void WorkerClient::Disconnect() { channels_.reset(); }

absl::StatusOr<v1::BeginAttemptResponse> WorkerClient::BeginAttempt(
    const v1::BeginAttemptRequest& request, const std::stop_token& stop) {
  return channels_->CallWithRetry(&Stub::BeginAttempt, request, stop);
}

absl::Status WorkerClient::Report(const v1::ReportRequest& request, const std::stop_token& stop) {
  return channels_->CallWithRetry(&Stub::Report, request, stop).status();
}

absl::StatusOr<v1::GetSegmentsResponse> WorkerClient::GetSegments(
    const v1::GetSegmentsRequest& request, const std::stop_token& stop) {
  return channels_->CallWithRetry(&Stub::GetSegments, request, stop);
}

absl::StatusOr<v1::NextTrialResponse> WorkerClient::NextTrial(const v1::NextTrialRequest& request,
                                                              const std::stop_token& stop) {
  return channels_->CallWithRetry(&Stub::NextTrial, request, stop);
}

absl::Status WorkerClient::SetKey(const v1::SetKeyRequest& request, const std::stop_token& stop) {
  return channels_->CallWithRetry(&Stub::SetKey, request, stop).status();
}

absl::StatusOr<std::string> WorkerClient::GetKey(const v1::GetKeyRequest& request,
                                                 const std::stop_token& stop) {
  MUSTER_ASSIGN_OR_RETURN(const auto response,
                          channels_->CallWithRetry(&Stub::GetKey, request, stop));
  return response.value();
}

absl::StatusOr<std::string> WorkerClient::GetBlob(const std::string& digest,
                                                  const std::stop_token& stop) {
  return Retry(stop, [&] { return muster::GetBlob(channels_->bulk_channel, digest, stop); });
}

absl::StatusOr<std::string> WorkerClient::GetBlock(const std::string& dataset, Range bytes,
                                                   const std::stop_token& stop) {
  v1::GetBlockRequest request;
  request.set_dataset(dataset);
  request.set_offset(bytes.begin);
  request.set_bytes(bytes.size());
  MUSTER_ASSIGN_OR_RETURN(v1::GetBlockResponse response, Retry(stop, [&] {
                            return Call(channels_->blobs, &v1::BlobService::Stub::GetBlock, request,
                                        CallContext(kCallTimeout, stop));
                          }));
  fetched_bytes_ += bytes.size();
  return std::move(*response.mutable_block());
}

absl::StatusOr<std::string> WorkerClient::PutBlob(std::string_view bytes,
                                                  const std::stop_token& stop) {
  return Retry(stop, [&] { return muster::PutBlob(channels_->bulk_channel, bytes, stop); });
}

}  // namespace muster
