#pragma once

#include <string>
#include <string_view>

#include "core/status.h"

// What lets a program into a cluster.
namespace muster {

// Where it is kept. A path is empty if it was not given.
struct AccessFiles {
  std::string token;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
};

// The TLS parts are PEM. `tls_ca` is what the other side's certificate must be signed by.
struct Access {
  std::string token;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
};

// A coordinator, and how to be let in.
struct Endpoint {
  std::string address;
  Access access;
};

// Every call carries these. The second is "client/VERSION" or "worker/VERSION", and may be absent.
inline constexpr std::string_view kTokenHeader = "authorization";
inline constexpr std::string_view kTokenScheme = "Bearer ";
inline constexpr std::string_view kCallerHeader = "muster-caller";

// Without a file, the token is MUSTER_TOKEN, or else in the file that MUSTER_TOKEN_FILE names.
absl::StatusOr<Access> ReadAccess(const AccessFiles& files);

// The same for a client or a worker, which uses TLS only if it has a CA.
absl::StatusOr<Access> ReadCallerAccess(const AccessFiles& files);

// Writes a random token that only this user can read, unless the file exists.
absl::Status MakeTokenFile(const std::string& path);

// Fails if a server that has no token would listen on `address` beyond loopback.
absl::Status CheckExposure(std::string_view address, const Access& access, bool insecure);

}  // namespace muster
