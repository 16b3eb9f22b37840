#pragma once

#include <memory>
#include <string_view>

#include "core/rpc/access.h"
#include "grpcpp/security/server_credentials.h"

namespace muster {

// Credentials for a server at which every call, whatever its service, must show `access`'s token
// before any of its messages is read. They use TLS if `access` has a certificate, and demand one of
// the caller too if it has a CA.
std::shared_ptr<grpc::ServerCredentials> MakeAuthCredentials(const Access& access);

// Whether a coordinator of version `own` can serve `caller`, as in "worker/1.2.3". A newer program
// may mean things that it would not see, and a worker must compute just as its peers do.
absl::Status CheckCaller(std::string_view caller, std::string_view own);

}  // namespace muster
