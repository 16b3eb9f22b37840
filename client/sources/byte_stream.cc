#include "client/sources/byte_stream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "arrow/buffer.h"
#include "arrow/io/compressed.h"
#include "arrow/io/interfaces.h"
#include "arrow/util/compression.h"
#include "client/sources/source_spec.h"
#include "core/wire/arrow_stream.h"
#include "core/wire/files.h"

namespace muster {
namespace {

constexpr std::string_view kPipeName = "<stdin>";
constexpr int64_t kLeastReadAhead = 2 << 20;

absl::StatusOr<File> OpenInput(const std::string& path) {
  if (path != kStandardInput) return File::Open(path, O_RDONLY);
  if (isatty(STDIN_FILENO) != 0) {
    return Invalid("the source \"-\" is standard input, which is a terminal; pipe the rows in");
  }
  return File(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), std::string(kPipeName));
}

}  // namespace

// The file as it is stored, with the bytes that told its compression put back.
// NOLINTNEXTLINE(misc-multiple-inheritance): it counts the bases of Arrow's class.
class ByteStream::Raw : public arrow::io::InputStream {
 public:
  Raw(File file, std::string start) : file_(std::move(file)), start_(std::move(start)) {
    struct stat facts{};
    if (fstat(file_.descriptor(), &facts) == 0 && S_ISREG(facts.st_mode)) size_ = facts.st_size;
  }

  int64_t size() const { return size_; }  // 0 for a pipe.

  // Returns how many there were.
  absl::StatusOr<size_t> Append(size_t count, std::string& out) {
    const size_t held = std::min(count, start_.size());
    out.append(start_, 0, held);
    start_.erase(0, held);
    MUSTER_ASSIGN_OR_RETURN(const size_t got, file_.Read(count - held, out));
    position_ += static_cast<int64_t>(held + got);
    return held + got;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    std::string bytes;
    const absl::Status status = Append(count, bytes).status();
    if (!status.ok()) return arrow::Status::IOError(status.message());
    return arrow::Buffer::FromString(std::move(bytes));
  }
  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    ARROW_ASSIGN_OR_RAISE(const auto bytes, Read(count));
    std::copy_n(bytes->data(), bytes->size(), static_cast<uint8_t*>(out));
    return bytes->size();
  }
  arrow::Result<int64_t> Tell() const override { return position_.load(); }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  File file_;
  std::string start_;
  int64_t size_ = 0;
  std::atomic<int64_t> position_ = 0;
};

absl::StatusOr<ByteStream> ByteStream::Open(const std::string& path) {
  MUSTER_ASSIGN_OR_RETURN(File file, OpenInput(path));
  std::string start;
  MUSTER_RETURN_IF_ERROR(file.Read(4, start).status());
  const bool gzip = start.starts_with("\x1F\x8B");
  const bool zstd = start == "\x28\xB5\x2F\xFD" || start == "\x50\x2A\x4D\x18";  // As pzstd begins.
  ByteStream stream;
  stream.name_ = file.name();
  stream.raw_ = std::make_shared<Raw>(std::move(file), std::move(start));
  if (gzip || zstd) MUSTER_RETURN_IF_ERROR(stream.Unpack(gzip));
  // Never for a pipe, where the thread might wait for ever.
  if (stream.raw_->size() > kLeastReadAhead) stream.StartReadingAhead();
  return stream;
}

void ByteStream::StartReadingAhead() {
  constexpr size_t kPieces = 16;
  ahead_ = std::make_shared<ReadAhead<std::string>>(
      kPieces, [plain = *this]() mutable -> absl::StatusOr<std::optional<std::string>> {
        std::string piece;
        MUSTER_RETURN_IF_ERROR(plain.ReadOn(size_t{1} << 18, piece).status());
        return piece;
      });
}

absl::Status ByteStream::Unpack(bool gzip) {
  compression_ = gzip ? "gzip" : "zstd";
  MUSTER_ASSIGN_OR_RETURN(const std::shared_ptr<arrow::util::Codec> codec,
                          FromArrowResult(arrow::util::Codec::Create(
                              gzip ? arrow::Compression::GZIP : arrow::Compression::ZSTD)));
  codec_ = codec;
  MUSTER_ASSIGN_OR_RETURN(
      unpacked_, FromArrowResult(arrow::io::CompressedInputStream::Make(codec.get(), raw_)));
  return absl::OkStatus();
}

bool ByteStream::is_plain_file() const {
  return raw_->size() > 0 && compression_.empty() && name_ != kPipeName;
}

std::optional<double> ByteStream::Progress() const {
  if (raw_->size() == 0) return std::nullopt;
  return static_cast<double>(*raw_->Tell()) / static_cast<double>(raw_->size());
}

absl::StatusOr<std::string_view> ByteStream::Peek(size_t count) {
  if (peeked_.size() < count) MUSTER_RETURN_IF_ERROR(ReadOn(count, peeked_).status());
  return peeked_;
}

absl::StatusOr<bool> ByteStream::Read(size_t count, std::string& out) {
  out += std::exchange(peeked_, "");
  return ReadOn(count, out);
}

absl::StatusOr<bool> ByteStream::ReadOn(size_t count, std::string& out) {
  if (ahead_ != nullptr) {
    for (const size_t enough = out.size() + count; !ended_ && out.size() < enough;) {
      MUSTER_ASSIGN_OR_RETURN(const std::string piece, ahead_->Next());
      ended_ = piece.empty();
      out += piece;
    }
    return !ended_;
  }
  if (unpacked_ == nullptr) {
    MUSTER_ASSIGN_OR_RETURN(const size_t got, raw_->Append(count, out));
    return got == count;
  }
  const size_t before = out.size();
  out.resize(before + count);
  const arrow::Result<int64_t> got = unpacked_->Read(static_cast<int64_t>(count), &out[before]);
  if (!got.ok()) {
    return Invalid(name_, ": the ", compression_, " data is cut short or damaged (",
                   got.status().message(), ")");
  }
  out.resize(before + *got);
  return std::cmp_equal(*got, count);
}

}  // namespace muster
