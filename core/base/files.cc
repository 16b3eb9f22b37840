#include "core/base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/resize_and_overwrite.h"
#include "absl/strings/str_split.h"

namespace muster {
namespace {

absl::Status SystemError(int number, const std::string& name) {
  return absl::ErrnoToStatus(number, name);
}

// Resizes `bytes` without zeroing the bytes that are about to be read into.
void Grow(std::string& bytes, size_t size) {
  absl::StringResizeAndOverwrite(bytes, size, [](char* /*data*/, size_t all) { return all; });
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
  Grow(out, start + count);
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

absl::StatusOr<std::string> File::ReadAt(int64_t offset, size_t count) const {
  std::string bytes;
  Grow(bytes, count);
  for (size_t filled = 0; filled < count;) {
    const ssize_t got = pread(descriptor_, bytes.data() + filled, count - filled,
                              offset + static_cast<int64_t>(filled));
    if (got == 0) return absl::DataLossError(name_ + " is cut short");
    if (got > 0) {
      filled += got;
    } else if (errno != EINTR) {
      return SystemError(errno, name_);
    }
  }
  return bytes;
}

absl::Status File::Truncate(size_t size) const {
  const bool done = ftruncate(descriptor_, static_cast<off_t>(size)) == 0;
  return done ? absl::OkStatus() : SystemError(errno, name_);
}

absl::Status File::Sync() const {
  return fsync(descriptor_) == 0 ? absl::OkStatus() : SystemError(errno, name_);
}

absl::StatusOr<DraftFile> DraftFile::Open(const std::filesystem::path& path) {
  static std::atomic<int64_t> drafts;
  const std::string draft = absl::StrCat(path.string(), ".", getpid(), "-", ++drafts, ".part");
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) return SystemError(errno, path);
  return DraftFile(File(descriptor, path), draft, path);
}

void DraftFile::RemoveAll(const std::filesystem::path& path) {
  std::error_code ignored;
  for (const std::filesystem::path& file :
       std::filesystem::directory_iterator(path.parent_path(), ignored)) {
    if (file.extension() != ".part" || file.stem().stem() != path.filename()) continue;
    // Delete only what Open could have named: the mark must be a process id and a count.
    const std::string mark = file.stem().extension().string().substr(1);
    const std::vector<std::string_view> numbers = absl::StrSplit(mark, '-');
    const auto is_number = [](std::string_view text) {
      return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
    };
    if (numbers.size() == 2 && std::ranges::all_of(numbers, is_number)) unlink(file.c_str());
  }
}

DraftFile::~DraftFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

absl::Status DraftFile::Commit(Durability durability) {
  const bool synced = durability == Durability::kSynced;
  if (synced) MUSTER_RETURN_IF_ERROR(file_.Sync());
  if (rename(draft_.c_str(), path_.c_str()) != 0) return SystemError(errno, path_);
  draft_.clear();
  if (!synced) return absl::OkStatus();
  return SyncFolder(path_.has_parent_path() ? path_.parent_path() : ".");
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t max_bytes) {
  constexpr size_t kPiece = size_t{1} << 18;
  MUSTER_ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY));
  std::string bytes;
  for (size_t got = kPiece; got == kPiece;) {
    MUSTER_ASSIGN_OR_RETURN(got, file.Read(kPiece, bytes));
    if (bytes.size() > max_bytes) {
      return Invalid(path.string(), ": the file is over the limit of ", max_bytes >> 20, " MiB");
    }
  }
  return bytes;
}

absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes,
                       Durability durability) {
  MUSTER_ASSIGN_OR_RETURN(DraftFile draft, DraftFile::Open(path));
  MUSTER_RETURN_IF_ERROR(draft.file().Write(bytes));
  return draft.Commit(durability);
}

int64_t FreeBytes(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(path, error);
  return error ? 0 : static_cast<int64_t>(space.available);
}

absl::Status SyncFolder(const std::filesystem::path& path) {
  MUSTER_ASSIGN_OR_RETURN(const File folder, File::Open(path, O_RDONLY));
  return folder.Sync();
}

absl::Status MakeFolder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return error ? SystemError(error.value(), path) : absl::OkStatus();
}

absl::Status MakePrivateFolder(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) {
    std::filesystem::permissions(path, std::filesystem::perms::owner_all, error);
  }
  return error ? SystemError(error.value(), path) : absl::OkStatus();
}

}  // namespace muster
