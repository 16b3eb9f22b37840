#pragma once

#include <memory>
#include <string>

#include "client/sources/byte_stream.h"
#include "client/sources/notes.h"

namespace muster {

// A stream as UTF-8 without a byte order mark. Unless an encoding is given, the first bytes tell
// UTF-16, and the first that are not ASCII tell UTF-8 from Windows-1252, which includes Latin-1.
// UTF-8 is passed on unchecked, because a bad cell can be placed better than a bad byte.
class TextStream {
 public:
  // `encoding` is empty, or a name that iconv knows.
  static absl::StatusOr<TextStream> Open(ByteStream bytes, const std::string& encoding,
                                         Notes& notes);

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
  absl::Status Convert(bool more, std::string& out);

  ByteStream bytes_;
  Notes* notes_;
  std::string encoding_;             // Empty while all has been ASCII.
  std::shared_ptr<void> converter_;  // Null for UTF-8.
  std::string unconverted_;
  std::string peeked_;
};

}  // namespace muster
