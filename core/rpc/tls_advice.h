#pragma once

#include <string_view>

#include "absl/strings/match.h"
#include "core/rpc/access.h"
#include "core/rpc/address.h"

namespace muster {

// A hint about TLS to append to `failure`, the error of a connection to `endpoint`. It is empty if
// TLS cannot be the cause: the connection was refused, or is to a Unix socket.
inline std::string_view TlsAdvice(const Endpoint& endpoint, std::string_view failure) {
  if (absl::StrContains(failure, "refused") || IsUnixAddress(endpoint.address)) return "";
  return endpoint.access.tls_ca.empty()
             ? " If it has a certificate of its own, give --tls-ca."
             : " Check too that it uses TLS, with a certificate for this name from --tls-ca's "
               "CA, and whether it demands --tls-cert.";
}

}  // namespace muster
