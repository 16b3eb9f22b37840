#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace muster {

// A blob's name: its SHA-256 in lower-case hex.
std::string Digest(std::string_view bytes);

// The same, for bytes that come in pieces.
class Digester {
 public:
  Digester();

  void Add(std::string_view bytes);
  // Call once.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Whether `text` has the form of a digest, and so is safe as a file name.
bool IsDigest(std::string_view text);

}  // namespace muster
