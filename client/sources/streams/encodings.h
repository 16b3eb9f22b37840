#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/status.h"

struct UConverter;

// Character encodings other than UTF-8, which uchardet detects and ICU converts.
namespace muster {

// The likeliest encoding of a table's text that is neither ASCII nor a form of Unicode.
std::string DetectEncoding(std::string_view text);

// Whether `text`, which is valid UTF-8, is likelier to be in `encoding`. Chinese, Japanese and
// Korean take three bytes a character in UTF-8, and in their own encodings two.
bool IsUtf8ByAccident(std::string_view text, const std::string& encoding);

// A streaming converter from one encoding to UTF-8. Its errors say what is wrong, but not where.
// One thread at a time may call it.
class Decoder {
 public:
  // Fails if ICU does not know `encoding`.
  static absl::StatusOr<std::shared_ptr<Decoder>> Open(const std::string& encoding);

  // Converts the next piece, and appends it to `out`. `more` is false for the last piece.
  absl::Status Append(std::string_view bytes, bool more, std::string& out);

 private:
  using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

  Decoder(std::string name, Converter from, Converter to)
      : name_(std::move(name)), from_(std::move(from)), to_(std::move(to)) {}

  std::string name_;
  Converter from_;
  Converter to_;
  std::u16string pivot_ = std::u16string(1024, 0);
  char16_t* pivot_begin_ = pivot_.data();
  char16_t* pivot_end_ = pivot_.data();
};

}  // namespace muster
