#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"

// Credentials: the token and the TLS files that let a program into a cluster.
namespace muster {

// The paths of the credentials, as the command line gives them. A path is empty if it was not
// given.
struct AccessFiles {
  std::string token;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  bool insecure = false;
};

// The credentials themselves. Certificates and keys are in PEM form. `tls_ca` is what the other
// side's certificate must be signed by.
struct Access {
  std::string token;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  // The name in the coordinator's certificate, if it differs from the host that is dialled.
  std::string tls_name;
  bool insecure = false;  // Calls may cross a network without TLS.
};

// A coordinator's address, and the credentials to call it with.
struct Endpoint {
  std::string address;
  Access access;
};

// The headers of a call. The value of kCallerHeader is "client/VERSION" or "worker/VERSION", and
// may be absent.
inline constexpr std::string_view kTokenHeader = "authorization";
inline constexpr std::string_view kTokenScheme = "Bearer ";
inline constexpr std::string_view kCallerHeader = "muster-caller";

// Reads and checks the credentials. If `files` names no token file, the token is MUSTER_TOKEN, or
// else in the file that MUSTER_TOKEN_FILE names.
absl::StatusOr<Access> ReadAccess(const AccessFiles& files);

// ReadAccess for a client or a worker. It also refuses a certificate that comes without a CA.
absl::StatusOr<Access> ReadCallerAccess(const AccessFiles& files);

// Where a coordinator keeps its token unless it is given one. Empty if there is no home folder.
std::string HomeTokenFile();
// The token in HomeTokenFile(), or an empty string if that file does not exist.
absl::StatusOr<std::string> ReadHomeToken();

// Writes a random token that only this user can read, unless the file exists.
absl::Status MakeTokenFile(const std::string& path);

// Whether only this machine can reach `address`. False for a name that does not resolve.
bool IsLoopback(std::string_view address);

// Fails if a server that has no token would listen on `address` beyond loopback.
absl::Status CheckExposure(std::string_view address, const Access& access);

}  // namespace muster
