#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace muster {

// The digest of `bytes`, which is a blob's name: their SHA-256 in lower-case hex.
std::string Digest(std::string_view bytes);

// Computes the digest of bytes that come in pieces. One thread at a time may call it.
class Digester {
 public:
  Digester();

  void Add(std::string_view bytes);
  // Returns the digest. Call it only once.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Whether `text` has the form of a digest, and so is safe as a file name.
bool IsDigest(std::string_view text);

}  // namespace muster
