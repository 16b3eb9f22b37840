#pragma once

#include <memory>
#include <string>

#include "client/sources/api/notes.h"
#include "client/sources/api/source_spec.h"
#include "client/sources/streams/byte_stream.h"
#include "client/sources/streams/encodings.h"

namespace muster {

// A stream as UTF-8 without a byte order mark. Unless an encoding is given, the first bytes tell
// UTF-16, and the first that are not ASCII tell UTF-8 from any other.
// UTF-8 is passed on unchecked, because a bad cell can be placed better than a bad byte.
class TextStream {
 public:
  // `encoding` and `likely` are empty, or names that ICU knows. The second is for text that turns
  // out to be no form of Unicode.
  static absl::StatusOr<TextStream> Open(ByteStream bytes, const std::string& encoding,
                                         const std::string& likely, Notes& notes);

  const std::string& name() const { return bytes_.name(); }
  const ByteStream& bytes() const { return bytes_; }
  // What has been found so far.
  std::string encoding() const { return encoding_.empty() ? "UTF-8" : encoding_; }

  // As in ByteStream.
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
  char last_ = '\n';                  // Of the text so far.
  std::string peeked_;
};

}  // namespace muster
