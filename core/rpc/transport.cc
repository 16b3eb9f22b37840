#include "core/rpc/transport.h"

#include <utility>

#include "absl/strings/match.h"
#include "core/rpc/rpc.h"
#include "core/rpc/token_tls.h"
#include "muster/v1/client_service.grpc.pb.h"

namespace muster {
namespace {

// Tries to connect, without sending the token, and returns the reason if that fails.
absl::Status Probe(Endpoint endpoint, absl::Duration timeout) {
  endpoint.access.token.clear();
  const std::shared_ptr<grpc::Channel> channel = Connect(endpoint, "client");
  // Only a call gives the cause. This one is too small to matter if it is let in.
  v1::ClientService::Stub stub(channel);
  const absl::Status status = Call(stub, &v1::ClientService::Stub::FindUpload,
                                   v1::FindUploadRequest(), CallContext(timeout))
                                  .status();
  if (absl::IsDeadlineExceeded(status)) {
    return absl::UnavailableError("no answer in " + absl::FormatDuration(timeout));
  }
  return absl::IsUnavailable(status) ? status : absl::OkStatus();
}

absl::Status AddHomeToken(Access& access) {
  if (!access.token.empty()) return absl::OkStatus();
  absl::StatusOr<std::string> token = ReadHomeToken();
  if (!token.ok()) return absl::UnauthenticatedError(token.status().message());
  access.token = *std::move(token);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Endpoint> NegotiateTransport(Endpoint endpoint, absl::Duration timeout) {
  Access& access = endpoint.access;
  absl::Status reached = Probe(endpoint, timeout);
  // A coordinator writes its token before it listens, so by now the file exists.
  MUSTER_RETURN_IF_ERROR(AddHomeToken(access));
  if (!access.tls_ca.empty()) {
    MUSTER_RETURN_IF_ERROR(reached);
    return endpoint;
  }
  if (reached.ok()) {
    if (access.token.empty() || access.insecure || IsLoopback(endpoint.address)) return endpoint;
    return absl::UnauthenticatedError(
        "it has no TLS, so the token and the data would cross the network in the clear. To allow "
        "that, add --insecure or set MUSTER_INSECURE=1.");
  }
  // A listener that has TLS hangs up on a caller that has none.
  const bool hung_up = absl::StrContains(reached.message(), "closed") ||
                       absl::StrContains(reached.message(), "reset");
  if (!hung_up) return reached;
  if (access.token.empty()) {
    return absl::UnavailableError(
        "it hung up. If it needs its token, set --token-file or MUSTER_TOKEN");
  }
  MUSTER_ASSIGN_OR_RETURN(TokenCertificates made, CertificatesOf(access.token));
  access.tls_ca = std::move(made.authority);
  access.tls_name = kCoordinatorName;
  absl::Status shaken = Probe(endpoint, timeout);
  if (shaken.ok()) return endpoint;
  if (!absl::StrContainsIgnoreCase(shaken.message(), "certificate")) return shaken;
  return absl::UnauthenticatedError(
      "the token is wrong. Set --token-file or MUSTER_TOKEN, or if the coordinator has a "
      "certificate of its own, give --tls-ca.");
}

}  // namespace muster
