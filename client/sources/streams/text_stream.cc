#include "client/sources/streams/text_stream.h"

#include <utility>

#include "client/sources/api/cells.h"
#include "utf8proc.h"

namespace muster {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Returns the form of Unicode that a byte order mark or the NUL bytes of `start` show, or empty.
std::string WideEncoding(std::string_view start) {
  if (start.starts_with(kByteOrderMark)) return "UTF-8";
  if (start.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (start.starts_with("\xFE\xFF")) return "UTF-16BE";
  if (start.size() < 4) return "";
  if (start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0) return "UTF-16LE";
  return start[0] == 0 && start[1] != 0 && start[2] == 0 && start[3] != 0 ? "UTF-16BE" : "";
}

// One damaged byte does not make a file Latin-1, nor one lucky pair UTF-8.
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
                                            const std::string& likely, Notes& notes) {
  TextStream text(std::move(bytes), notes);
  text.likely_ = likely;
  MUSTER_ASSIGN_OR_RETURN(std::string_view start, text.bytes_.Peek(4));
  MUSTER_RETURN_IF_ERROR(text.Use(encoding.empty() ? WideEncoding(start) : encoding));
  MUSTER_ASSIGN_OR_RETURN(start, text.Peek(kByteOrderMark.size()));
  if (start.starts_with(kByteOrderMark)) text.peeked_.erase(0, kByteOrderMark.size());
  return text;
}

absl::Status TextStream::Use(const std::string& encoding) {
  encoding_ = encoding;
  if (encoding.empty() || encoding == "UTF-8") return absl::OkStatus();
  const absl::StatusOr<std::shared_ptr<Decoder>> decoder = Decoder::Open(encoding);
  if (decoder.ok()) decoder_ = *decoder;
  return At(name(), decoder.status());
}

absl::Status TextStream::DecideEncoding(std::string_view text) {
  if (IsMostlyUtf8(text) && (likely_.empty() || !IsUtf8ByAccident(text, likely_)))
    return Use("UTF-8");
  MUSTER_RETURN_IF_ERROR(Use(likely_.empty() ? DetectEncoding(text) : likely_));
  notes_->NoteEncoding(encoding_);
  notes_->Add("encoding", [&] {
    return absl::StrCat(name(), " is not UTF-8, and was read as ", encoding_,
                        likely_.empty() ? "" : ", as the training data was",
                        "; if it is in another encoding, set encoding");
  });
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
  MUSTER_ASSIGN_OR_RETURN(bool more, bytes_.Read(count, out));
  if (encoding_.empty() && !IsAscii(std::string_view(out).substr(before))) {
    // Read enough to judge by, and to complete a character that the last read has cut in two.
    MUSTER_ASSIGN_OR_RETURN(more, bytes_.Read(size_t{1} << 16, out));
    MUSTER_RETURN_IF_ERROR(DecideEncoding(std::string_view(out).substr(before)));
  }
  if (decoder_ != nullptr) {
    const std::string bytes = out.substr(before);
    out.resize(before);
    MUSTER_RETURN_IF_ERROR(At(name(), decoder_->Append(bytes, more, out)));
  }
  if (out.size() > before) last_ = out.back();
  if (more || last_ == '\n' || last_ == '\r' || !bytes_.MayBeCut()) return more;
  return Invalid(name(),
                 ": it ends in the middle of a line, just where a pipe's buffer does, so its ",
                 "writer seems to have died. If that is its end, add a line break. With {command: ",
                 "...} as the source, the writer's exit status tells.");
}

}  // namespace muster
