#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/time/time.h"
#include "core/base/status.h"
#include "core/rpc/access.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/status.h"

// gRPC helpers: channels, the contexts of calls, and the conversion of statuses.
namespace muster {

inline constexpr int kMaxMessageBytes = 64 << 20;
inline constexpr size_t kChunkBytes = size_t{1} << 20;  // The bulk data in one message.
inline constexpr int kKeepaliveMilliseconds = 10'000;
// The message of an UNAVAILABLE that is worth a retry, though the connection still stands.
inline constexpr std::string_view kShuttingDown = "the coordinator is shutting down";

// ToRpc and FromRpc are the only conversions between absl::Status and grpc::Status.
grpc::Status ToRpc(const absl::Status& status);
absl::Status FromRpc(const grpc::Status& status);

// Opens a channel with a connection of its own, so that calls on one channel never queue behind
// another's. `role` is "client" or "worker".
std::shared_ptr<grpc::Channel> Connect(const Endpoint& endpoint, std::string_view role);

// The context of one call, which ends early at a timeout or when `stop` is requested.
class CallContext : public grpc::ClientContext {
 public:
  explicit CallContext(absl::Duration timeout, const std::stop_token& stop = {});

 private:
  std::stop_callback<std::function<void()>> cancel_;
};

// Makes a unary call: Call(stub, &Stub::GetJob, request, CallContext(timeout)).
template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(Stub& stub,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request, CallContext context) {
  Response response;
  MUSTER_RETURN_IF_ERROR(FromRpc((stub.*method)(&context, request, &response)));
  return response;
}

}  // namespace muster
