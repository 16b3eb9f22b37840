#include "client/sources/text_stream.h"

#include <iconv.h>

#include <cerrno>
#include <utility>

#include "client/sources/cells.h"
#include "utf8proc.h"

namespace muster {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Empty unless the first bytes tell.
std::string WideEncoding(std::string_view start) {
  if (start.starts_with(kByteOrderMark)) return "UTF-8";
  if (start.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (start.starts_with("\xFE\xFF")) return "UTF-16BE";
  if (start.size() < 4) return "";
  if (start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0) return "UTF-16LE";
  return start[0] == 0 && start[1] != 0 && start[2] == 0 && start[3] != 0 ? "UTF-16BE" : "";
}

// One damaged byte does not make a file Windows-1252, nor one lucky pair UTF-8.
bool IsMostlyUtf8(std::string_view text) {
  int64_t lead = 0;
  while (!text.empty()) {
    int32_t code = 0;
    const auto size =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
    if (size != 1) lead += size > 1 ? 1 : -1;
    text.remove_prefix(size > 0 ? size : 1);
  }
  return lead >= 0;
}

}  // namespace

absl::StatusOr<TextStream> TextStream::Open(ByteStream bytes, const std::string& encoding,
                                            Notes& notes) {
  TextStream text(std::move(bytes), notes);
  MUSTER_ASSIGN_OR_RETURN(std::string_view start, text.bytes_.Peek(4));
  MUSTER_RETURN_IF_ERROR(text.Use(encoding.empty() ? WideEncoding(start) : encoding));
  MUSTER_ASSIGN_OR_RETURN(start, text.Peek(kByteOrderMark.size()));
  if (start.starts_with(kByteOrderMark)) text.peeked_.erase(0, kByteOrderMark.size());
  return text;
}

absl::Status TextStream::Use(const std::string& encoding) {
  encoding_ = encoding;
  if (encoding.empty() || encoding == "UTF-8") return absl::OkStatus();
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return Invalid(name(), ": there is no encoding \"", encoding,
                   "\"; use a name such as UTF-8, LATIN1 or CP1251");
  }
  converter_.reset(converter, iconv_close);
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> TextStream::Peek(size_t count) {
  if (peeked_.size() < count) MUSTER_RETURN_IF_ERROR(ReadOn(count, peeked_).status());
  return peeked_;
}

absl::StatusOr<bool> TextStream::Read(size_t count, std::string& out) {
  out += std::exchange(peeked_, "");
  return ReadOn(count, out);
}

absl::StatusOr<bool> TextStream::ReadOn(size_t count, std::string& out) {
  const size_t before = out.size();
  MUSTER_ASSIGN_OR_RETURN(bool more, bytes_.Read(count, converter_ ? unconverted_ : out));
  if (encoding_.empty() && !IsAscii(std::string_view(out).substr(before))) {
    // A little more, in case the only evidence is a character that the read has cut in two.
    MUSTER_ASSIGN_OR_RETURN(more, bytes_.Read(4096, out));
    MUSTER_RETURN_IF_ERROR(
        Use(IsMostlyUtf8(std::string_view(out).substr(before)) ? "UTF-8" : "WINDOWS-1252"));
    if (converter_) {
      unconverted_ = out.substr(before);
      out.resize(before);
      notes_->Add("encoding", [&] {
        return name() +
               " is not UTF-8, and was read as Windows-1252 (Latin-1); if it is in another "
               "encoding, set encoding";
      });
    }
  }
  if (converter_) MUSTER_RETURN_IF_ERROR(Convert(more, out));
  return more;
}

absl::Status TextStream::Convert(bool more, std::string& out) {
  size_t left = unconverted_.size();
  size_t room = 4 * left;
  out.resize(out.size() + room);
  char* from = unconverted_.data();
  char* to = out.data() + out.size() - room;
  const bool failed = iconv(converter_.get(), &from, &left, &to, &room) == static_cast<size_t>(-1);
  const bool cut = failed && errno == EINVAL;
  out.resize(out.size() - room);
  unconverted_.erase(0, unconverted_.size() - left);
  if (!failed || (cut && more)) return absl::OkStatus();
  return Invalid(
      name(), cut ? ": it ends in the middle of a character of " : ": it has bytes that are not ",
      encoding_, ". If it is in another encoding, set encoding.");
}

}  // namespace muster
