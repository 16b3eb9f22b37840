#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/status.h"

namespace muster {

// Whether a write returns only once its bytes would survive a power cut.
enum class Durability : uint8_t { kSynced, kUnsynced };

// An open file descriptor, closed with its owner.
class File {
 public:
  // `flags` are open(2)'s. Errors here and below begin with the path.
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
  // Exactly `count` bytes from `offset` on. It does not move the file's position.
  absl::StatusOr<std::string> ReadAt(int64_t offset, size_t count) const;
  absl::Status Write(std::string_view bytes);
  absl::Status Truncate(size_t size) const;
  // Returns once what was written would survive a power cut.
  absl::Status Sync() const;

 private:
  int descriptor_;
  std::string name_;
};

// A file that takes the place of `path` whole, or not at all.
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

// Fails, without reading on, if the file holds more than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     size_t max_bytes = SIZE_MAX);

// Replaces `path` whole or not at all.
absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes,
                       Durability durability = Durability::kSynced);

// What may still be written to the file system of `path`. 0 if that cannot be told.
int64_t FreeBytes(const std::filesystem::path& path);

// Makes the names in a folder survive a power cut.
absl::Status SyncFolder(const std::filesystem::path& path);

// Makes a folder and its parents, if they are missing.
absl::Status MakeFolder(const std::filesystem::path& path);

// The same, but closed to other users. A folder that exists keeps its permissions.
absl::Status MakePrivateFolder(const std::filesystem::path& path);

}  // namespace muster
