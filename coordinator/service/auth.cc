#include "coordinator/service/auth.h"

#include <span>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/wording.h"
#include "core/wire/digest.h"
#include "grpc/credentials.h"
#include "grpc/slice.h"

namespace muster {
namespace {

std::string_view TextOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

// The major and minor numbers of a version. Programs that share them are compatible.
std::pair<int, int> MajorMinorOf(std::string_view version) {
  const std::vector<std::string_view> parts = absl::StrSplit(version, '.');
  std::pair<int, int> major_minor;
  const bool read = parts.size() >= 2 && absl::SimpleAtoi(parts[0], &major_minor.first) &&
                    absl::SimpleAtoi(parts[1], &major_minor.second);
  return read ? major_minor : std::pair(-1, -1);
}

// Checks the token and the version in a call's headers. Any thread may call it.
class CallAuthorizer {
 public:
  explicit CallAuthorizer(const std::string& token)
      : expected_(token.empty() ? "" : Digest(absl::StrCat(kTokenScheme, token))) {}

  absl::Status Authorize(std::span<const grpc_metadata> headers) const {
    std::string_view shown;
    std::string_view caller;
    for (const grpc_metadata& header : headers) {
      if (TextOf(header.key) == kTokenHeader) shown = TextOf(header.value);
      if (TextOf(header.key) == kCallerHeader) caller = TextOf(header.value);
    }
    // Digests are compared, so that the time taken says nothing of the token.
    if (!expected_.empty() && Digest(shown) != expected_) {
      return absl::UnauthenticatedError(
          absl::StrCat(shown.empty() ? "this cluster needs its token" : "the token is wrong",
                       ". Set --token-file or MUSTER_TOKEN."));
    }
    return caller.empty() ? absl::OkStatus() : CheckCaller(caller, MUSTER_VERSION);
  }

 private:
  std::string expected_;
};

// Credentials that run a CallAuthorizer on every call. They use gRPC's C API, because the C++ API
// takes a metadata processor only with TLS.
class TokenChecker : public grpc::ServerCredentials {
 public:
  TokenChecker(grpc_server_credentials* transport, const std::string& token)
      : grpc::ServerCredentials(transport) {
    grpc_server_credentials_set_auth_metadata_processor(
        transport,
        {.process = Process,
         .destroy = [](void* authorizer) { delete static_cast<CallAuthorizer*>(authorizer); },
         .state = new CallAuthorizer(token)});
  }

 private:
  static void Process(void* authorizer, grpc_auth_context* /*context*/,
                      const grpc_metadata* headers, size_t count,
                      grpc_process_auth_metadata_done_cb done, void* call) {
    const absl::Status status =
        static_cast<const CallAuthorizer*>(authorizer)->Authorize({headers, count});
    done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.code()),
         std::string(status.message()).c_str());
  }
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> MakeAuthCredentials(const Access& access) {
  if (access.tls_cert.empty()) {
    return std::make_shared<TokenChecker>(grpc_insecure_server_credentials_create(), access.token);
  }
  grpc_ssl_pem_key_cert_pair own = {access.tls_key.c_str(), access.tls_cert.c_str()};
  const bool mutual = !access.tls_ca.empty();
  return std::make_shared<TokenChecker>(
      grpc_ssl_server_credentials_create_ex(
          mutual ? access.tls_ca.c_str() : nullptr, &own, 1,
          mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                 : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
          nullptr),
      access.token);
}

absl::Status CheckCaller(std::string_view caller, std::string_view own) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(caller, '/');
  const auto& [role, version] = parts;
  const bool worker = role == "worker";
  const bool newer = MajorMinorOf(version) > MajorMinorOf(own);
  if (!newer && (!worker || MajorMinorOf(version) == MajorMinorOf(own))) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("this ", worker ? "worker" : "client", " is Muster ", Quoted(version),
                   ", and the coordinator is ", Quoted(own), ". Upgrade the ",
                   newer ? "coordinator" : "worker", "."));
}

}  // namespace muster
