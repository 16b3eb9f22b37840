#pragma once

#include <memory>
#include <string_view>

#include "core/rpc/access.h"
#include "grpcpp/security/server_credentials.h"

namespace muster {

// Authentication. Returns credentials for a server at which every call, whatever its service, must
// show `access`'s token before any of its messages is read. They use TLS if `access` has a
// certificate, and mutual TLS if it also has a CA.
std::shared_ptr<grpc::ServerCredentials> MakeAuthCredentials(const Access& access);

// Fails unless a coordinator of version `own` can serve `caller`, as in "worker/1.2.3". A newer
// program may send fields that the coordinator would ignore. An older worker is refused too, since
// it must compute just as its peers do.
absl::Status CheckCaller(std::string_view caller, std::string_view own);

}  // namespace muster
