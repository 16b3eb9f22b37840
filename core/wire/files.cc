#include "core/wire/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

namespace muster {
namespace {

absl::Status SystemError(int number, const std::string& name) {
  return absl::ErrnoToStatus(number, name);
}

absl::Status Sync(const File& file) {
  return fsync(file.descriptor()) == 0 ? absl::OkStatus() : SystemError(errno, file.name());
}

}  // namespace

absl::StatusOr<File> File::Open(const std::filesystem::path& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0) return SystemError(errno, path);
  return File(descriptor, path);
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  name_.swap(other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<size_t> File::Read(size_t count, std::string& out) {
  const size_t start = out.size();
  out.resize(start + count);
  size_t filled = 0;
  while (filled < count) {
    const ssize_t got = read(descriptor_, out.data() + start + filled, count - filled);
    if (got == 0) break;
    if (got > 0) {
      filled += got;
    } else if (errno != EINTR) {
      return SystemError(errno, name_);
    }
  }
  out.resize(start + filled);
  return filled;
}

absl::Status File::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      return SystemError(errno, name_);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  constexpr size_t kPiece = size_t{1} << 18;
  MUSTER_ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY));
  std::string bytes;
  for (size_t got = kPiece; got == kPiece;) {
    MUSTER_ASSIGN_OR_RETURN(got, file.Read(kPiece, bytes));
  }
  return bytes;
}

absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  static std::atomic<int64_t> writes;
  const std::string draft = absl::StrCat(path.string(), ".", getpid(), "-", ++writes, ".part");
  const auto write = [&] {
    MUSTER_ASSIGN_OR_RETURN(File file, File::Open(draft, O_WRONLY | O_CREAT | O_TRUNC));
    MUSTER_RETURN_IF_ERROR(file.Write(bytes));
    MUSTER_RETURN_IF_ERROR(Sync(file));
    if (rename(draft.c_str(), path.c_str()) != 0) return SystemError(errno, path);
    MUSTER_ASSIGN_OR_RETURN(
        const File folder, File::Open(path.has_parent_path() ? path.parent_path() : ".", O_RDONLY));
    return Sync(folder);
  };
  absl::Status status = write();
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

absl::Status MakeFolder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return error ? SystemError(error.value(), path) : absl::OkStatus();
}

}  // namespace muster
