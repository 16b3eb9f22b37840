#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/status.h"

struct UConverter;

// Text that is not UTF-8, which uchardet recognizes and ICU converts.
namespace muster {

// The likeliest encoding of a table's text that is neither ASCII nor a form of Unicode.
std::string DetectEncoding(std::string_view text);

// Whether `text` is likelier to be in `encoding` than UTF-8, though it is valid as both. Chinese,
// Japanese and Korean take three bytes a character in UTF-8, and in their own encodings two.
bool PassesForUtf8(std::string_view text, const std::string& encoding);

// Turns a stream into UTF-8, a piece at a time.
class Decoder {
 public:
  // Errors here and below say what is wrong, but not where.
  static absl::StatusOr<std::shared_ptr<Decoder>> Open(const std::string& encoding);

  // `more` is false for the last piece.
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
