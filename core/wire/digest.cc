#include "core/wire/digest.h"

#include <array>
#include <new>

#include "absl/strings/escaping.h"
#include "openssl/evp.h"
#include "openssl/sha.h"

namespace muster {

Digester::Digester() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (context_ == nullptr || EVP_DigestInit(context_.get(), EVP_sha256()) != 1)
    throw std::bad_alloc();
}

void Digester::Add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Digester::Finish() {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  EVP_DigestFinal(context_.get(), hash.data(), nullptr);
  return absl::BytesToHexString({reinterpret_cast<const char*>(hash.data()), hash.size()});
}

std::string Digest(std::string_view bytes) {
  Digester digester;
  digester.Add(bytes);
  return digester.Finish();
}

bool IsDigest(std::string_view text) {
  return text.size() == size_t{2} * SHA256_DIGEST_LENGTH &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace muster
