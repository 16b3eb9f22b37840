#include "core/rpc/token_tls.h"

#include <array>
#include <memory>
#include <span>
#include <utility>

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

namespace muster {
namespace {

// The salt and the cost must match those in client/python/muster/_transport.py.
constexpr std::string_view kSalt = "muster-ca-1";
constexpr uint64_t kScryptCost = 1 << 15;
constexpr std::string_view kAuthorityName = "muster-ca";

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
using Key = Owned<EVP_PKEY>;
using Extension = std::pair<int, std::string>;

// Derives the authority's private key from the token. Returns null if OpenSSL fails.
Key KeyOf(const std::string& token) {
  std::array<unsigned char, 32> secret{};
  Key none(nullptr, EVP_PKEY_free);
  if (EVP_PBE_scrypt(token.data(), token.size(), reinterpret_cast<const uint8_t*>(kSalt.data()),
                     kSalt.size(), kScryptCost, /*r=*/8, /*p=*/1, /*maxmem=*/64 << 20,
                     secret.data(), secret.size()) != 1) {
    return none;
  }
  secret.front() &= 0x7F;  // Keeps the key below the curve's order.
  secret.back() |= 1;      // Keeps the key above 0.
  const Owned<BIGNUM> scalar(BN_bin2bn(secret.data(), secret.size(), nullptr), BN_clear_free);
  const Owned<EC_GROUP> curve(EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1), EC_GROUP_free);
  const Owned<EC_POINT> point(EC_POINT_new(curve.get()), EC_POINT_free);
  const Owned<OSSL_PARAM_BLD> parts(OSSL_PARAM_BLD_new(), OSSL_PARAM_BLD_free);
  std::array<unsigned char, 65> octets{};
  if (EC_POINT_mul(curve.get(), point.get(), scalar.get(), nullptr, nullptr, nullptr) != 1 ||
      EC_POINT_point2oct(curve.get(), point.get(), POINT_CONVERSION_UNCOMPRESSED, octets.data(),
                         octets.size(), nullptr) != octets.size() ||
      OSSL_PARAM_BLD_push_utf8_string(parts.get(), OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0) != 1 ||
      OSSL_PARAM_BLD_push_BN(parts.get(), OSSL_PKEY_PARAM_PRIV_KEY, scalar.get()) != 1 ||
      OSSL_PARAM_BLD_push_octet_string(parts.get(), OSSL_PKEY_PARAM_PUB_KEY, octets.data(),
                                       octets.size()) != 1) {
    return none;
  }
  const Owned<OSSL_PARAM> parameters(OSSL_PARAM_BLD_to_param(parts.get()), OSSL_PARAM_free);
  const Owned<EVP_PKEY_CTX> context(EVP_PKEY_CTX_new_from_name(nullptr, "EC", nullptr),
                                    EVP_PKEY_CTX_free);
  EVP_PKEY* key = nullptr;
  EVP_PKEY_fromdata_init(context.get());
  EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_KEYPAIR, parameters.get());
  return {key, EVP_PKEY_free};
}

// Returns what `write` writes to a BIO, or an empty string if OpenSSL fails.
template <typename Write>
std::string Pem(const Write& write) {
  const Owned<BIO> out(BIO_new(BIO_s_mem()), BIO_free_all);
  if (write(out.get()) != 1) return "";
  char* bytes = nullptr;
  const auto size = BIO_get_mem_data(out.get(), &bytes);
  return {bytes, static_cast<size_t>(size)};
}

Owned<X509_NAME> X509NameOf(std::string_view common_name) {
  Owned<X509_NAME> name(X509_NAME_new(), X509_NAME_free);
  X509_NAME_add_entry_by_NID(name.get(), NID_commonName, MBSTRING_UTF8,
                             reinterpret_cast<const uint8_t*>(common_name.data()),
                             static_cast<int>(common_name.size()), -1, 0);
  return name;
}

// Returns a certificate in PEM form, or an empty string if OpenSSL fails. It never expires, so
// clocks do not matter.
std::string MakeCertificate(std::string_view name, int serial, const Key& key, const Key& authority,
                            std::span<const Extension> extensions) {
  const Owned<X509> certificate(X509_new(), X509_free);
  X509* const own = certificate.get();
  bool sound = X509_set_version(own, X509_VERSION_3) == 1 &&
               ASN1_INTEGER_set(X509_get_serialNumber(own), serial) == 1 &&
               ASN1_TIME_set_string_X509(X509_getm_notBefore(own), "19700101000000Z") == 1 &&
               ASN1_TIME_set_string_X509(X509_getm_notAfter(own), "99991231235959Z") == 1 &&
               X509_set_subject_name(own, X509NameOf(name).get()) == 1 &&
               X509_set_issuer_name(own, X509NameOf(kAuthorityName).get()) == 1 &&
               X509_set_pubkey(own, key.get()) == 1;
  for (const auto& [kind, value] : extensions) {
    const Owned<X509_EXTENSION> extension(
        X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str()), X509_EXTENSION_free);
    sound = sound && extension != nullptr && X509_add_ext(own, extension.get(), -1) == 1;
  }
  if (!sound || X509_sign(own, authority.get(), EVP_sha256()) <= 0) return "";
  return Pem([own](BIO* out) { return PEM_write_bio_X509(out, own); });
}

}  // namespace

absl::StatusOr<TokenCertificates> CertificatesOf(const std::string& token) {
  const Key authority = KeyOf(token);
  const Key own(EVP_EC_gen("P-256"), EVP_PKEY_free);
  TokenCertificates made;
  if (authority != nullptr && own != nullptr) {
    const std::array<Extension, 2> of_authority = {
        {{NID_basic_constraints, "critical,CA:TRUE"}, {NID_key_usage, "critical,keyCertSign"}}};
    const std::array<Extension, 2> of_coordinator = {
        {{NID_subject_alt_name, absl::StrCat("DNS:", kCoordinatorName)},
         {NID_ext_key_usage, "serverAuth"}}};
    made = {
        MakeCertificate(kAuthorityName, 1, authority, authority, of_authority),
        MakeCertificate(kCoordinatorName, 2, own, authority, of_coordinator), Pem([&own](BIO* out) {
          return PEM_write_bio_PrivateKey(out, own.get(), nullptr, nullptr, 0, nullptr, nullptr);
        })};
  }
  if (made.authority.empty() || made.certificate.empty() || made.key.empty()) {
    return absl::InternalError("OpenSSL could not make certificates from the token");
  }
  return made;
}

}  // namespace muster
