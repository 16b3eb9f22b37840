#pragma once

#include <memory>
#include <string>

#include "client/sources/api/notes.h"
#include "client/sources/api/source_spec.h"
#include "client/sources/streams/byte_stream.h"
#include "client/sources/streams/encodings.h"

namespace muster {

// A ByteStream decoded to UTF-8, without a byte order mark. Unless an encoding is given, UTF-16 is
// detected from the first bytes, and any other from the first bytes that are not ASCII. UTF-8 is
// passed on unchecked, because an error can locate a bad cell better than a bad byte. It owns the
// ByteStream and borrows `notes`. One thread at a time may call it.
class TextStream {
 public:
  // `encoding` and `likely` are empty, or names that ICU knows. `likely` is used for text that
  // turns out to be no form of Unicode.
  static absl::StatusOr<TextStream> Open(ByteStream bytes, const std::string& encoding,
                                         const std::string& likely, Notes& notes);

  const std::string& name() const { return bytes_.name(); }
  const ByteStream& bytes() const { return bytes_; }
  // The encoding, as far as the text so far shows it.
  std::string encoding() const { return encoding_.empty() ? "UTF-8" : encoding_; }

  // Peek and Read work as ByteStream's do, on the decoded text.
  absl::StatusOr<std::string_view> Peek(size_t count);
  absl::StatusOr<bool> Read(size_t count, std::string& out);

 private:
  TextStream(ByteStream bytes, Notes& notes) : bytes_(std::move(bytes)), notes_(&notes) {}

  absl::Status Use(const std::string& encoding);
  absl::StatusOr<bool> ReadOn(size_t count, std::string& out);
  absl::Status DecideEncoding(std::string_view text);

  ByteStream bytes_;
  Notes* notes_;
  std::string encoding_;  // Empty while all has been ASCII.
  std::string likely_;
  std::shared_ptr<Decoder> decoder_;  // Null for UTF-8.
  char last_ = '\n';                  // The last character of the text so far.
  std::string peeked_;
};

}  // namespace muster
