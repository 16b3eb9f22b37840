#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "core/status.h"

namespace muster {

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
  absl::Status Write(std::string_view bytes);

 private:
  int descriptor_;
  std::string name_;
};

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

// Replaces `path` whole or not at all, and returns once the bytes would survive a power cut.
absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes);

// Makes a folder and its parents, if they are missing.
absl::Status MakeFolder(const std::filesystem::path& path);

}  // namespace muster
