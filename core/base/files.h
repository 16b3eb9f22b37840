#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/status.h"

// File I/O that returns statuses: open files, atomic replacement, and folders.
namespace muster {

// Whether a write returns only once its bytes would survive a power cut.
enum class Durability : uint8_t { kSynced, kUnsynced };

// An open file. It owns its descriptor, and closes it when destroyed. Only ReadAt may be called by
// several threads at once.
class File {
 public:
  // `flags` are open(2)'s. The errors of every method begin with the path.
  static absl::StatusOr<File> Open(const std::filesystem::path& path, int flags);

  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }

  // Appends `count` bytes to `out`, or fewer if the file ends first. Returns how many.
  absl::StatusOr<size_t> Read(size_t count, std::string& out);
  // Returns exactly `count` bytes from `offset` on. It does not move the file's position.
  absl::StatusOr<std::string> ReadAt(int64_t offset, size_t count) const;
  absl::Status Write(std::string_view bytes);
  absl::Status Truncate(size_t size) const;
  // Returns once what was written would survive a power cut.
  absl::Status Sync() const;

 private:
  int descriptor_;
  std::string name_;
};

// Replaces a file atomically. Writes go to a temporary file, the draft, which Commit renames to
// `path` and the destructor otherwise deletes. One thread at a time may call it.
class DraftFile {
 public:
  static absl::StatusOr<DraftFile> Open(const std::filesystem::path& path);

  DraftFile(DraftFile&& other) noexcept
      : file_(std::move(other.file_)),
        draft_(std::exchange(other.draft_, {})),
        path_(std::move(other.path_)) {}
  ~DraftFile();

  // Deletes the drafts of `path` that killed processes have left.
  static void RemoveAll(const std::filesystem::path& path);

  File& file() { return file_; }
  absl::Status Commit(Durability durability);

 private:
  DraftFile(File file, std::filesystem::path draft, std::filesystem::path path)
      : file_(std::move(file)), draft_(std::move(draft)), path_(std::move(path)) {}

  File file_;
  std::filesystem::path draft_;  // Empty once committed.
  std::filesystem::path path_;
};

// Reads a whole file. Fails, without reading on, if the file holds more than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     size_t max_bytes = SIZE_MAX);

// Replaces `path` atomically, through a DraftFile.
absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes,
                       Durability durability = Durability::kSynced);

// The space available on the file system of `path`, or 0 if it is unknown.
int64_t FreeBytes(const std::filesystem::path& path);

// Makes the names in a folder survive a power cut.
absl::Status SyncFolder(const std::filesystem::path& path);

// Makes a folder and its parents, if they are missing.
absl::Status MakeFolder(const std::filesystem::path& path);

// Like MakeFolder, but closes the new folder to other users. A folder that exists keeps its
// permissions.
absl::Status MakePrivateFolder(const std::filesystem::path& path);

}  // namespace muster
