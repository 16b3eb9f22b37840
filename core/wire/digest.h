#pragma once

#include <string>
#include <string_view>

namespace muster {

// A blob's name: its SHA-256 in lower-case hex.
std::string Digest(std::string_view bytes);

// Whether `text` has the form of a digest, and so is safe as a file name.
bool IsDigest(std::string_view text);

}  // namespace muster
