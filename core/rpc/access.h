#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"

// What lets a program into a cluster.
namespace muster {

// Where it is kept. A path is empty if it was not given.
struct AccessFiles {
  std::string token;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  bool insecure = false;
};

// The TLS parts are PEM. `tls_ca` is what the other side's certificate must be signed by.
struct Access {
  std::string token;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_name;   // That the coordinator's certificate has, if not the one that is dialled.
  bool insecure = false;  // Calls may cross a network without TLS.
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

// Where a coordinator keeps its token unless it is given one. Empty if there is no home folder.
std::string HomeTokenFile();
// The token in that file, or none if there is no such file.
absl::StatusOr<std::string> ReadHomeToken();

// Writes a random token that only this user can read, unless the file exists.
absl::Status MakeTokenFile(const std::string& path);

// Whether only this machine can reach `address`. False for a name that does not resolve.
bool IsLoopback(std::string_view address);

// Fails if a server that has no token would listen on `address` beyond loopback.
absl::Status CheckExposure(std::string_view address, const Access& access);

}  // namespace muster
