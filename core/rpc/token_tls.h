#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/rpc/access.h"

// TLS that needs nothing but the cluster's token. The token gives the key of a certificate
// authority, through scrypt, so whoever has the token can tell the coordinator from an impostor who
// lacks it. docs/security.md has the recipe for other clients.
namespace muster {

// The name in the coordinator's certificate, whatever address it is called by.
inline constexpr std::string_view kCoordinatorName = "muster-coordinator";

// The certificates and the key that are made from a token, in PEM form.
struct TokenCertificates {
  std::string authority;  // The certificate authority's certificate.
  // The coordinator's certificate and private key. It gets a new key at each start.
  std::string certificate;
  std::string key;
};

// Derives the certificates from `token`, which takes about a tenth of a second.
absl::StatusOr<TokenCertificates> CertificatesOf(const std::string& token);

}  // namespace muster
