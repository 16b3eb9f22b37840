#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/rpc/access.h"

// TLS that needs nothing but the cluster's token. The token gives the key of a certificate
// authority, through scrypt, so all who have it can tell the coordinator from anybody who has not.
// docs/security.md has the recipe for other clients.
namespace muster {

// The name in the coordinator's certificate, whatever address it is called by.
inline constexpr std::string_view kCoordinatorName = "muster-coordinator";

struct TokenCertificates {
  std::string authority;
  // The coordinator's. It gets a new key at each start.
  std::string certificate;
  std::string key;
};

// All in PEM. It takes about a tenth of a second.
absl::StatusOr<TokenCertificates> CertificatesOf(const std::string& token);

}  // namespace muster
