#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "client/results/storage_meter.h"
#include "core/base/files.h"

namespace muster {

// A buffered, append-only file that survives failed writes. Only Flush writes, and the first Flush
// replaces any file that was there. What could not be written waits for the next Flush, which also
// restores a file that was deleted or moved. One thread at a time may call it.
class LogFile {
 public:
  // A file is given up once a Flush fails with more than this waiting, rather than fill the memory.
  static constexpr size_t kMostPendingBytes = size_t{256} << 20;

  explicit LogFile(std::filesystem::path path) : path_(std::move(path)) {}

  // Buffers `bytes`. Even if they are empty, the next Flush creates the file.
  void Append(std::string_view bytes);
  size_t size() const { return written_ + pending_.size(); }
  // Truncates the log to its first `size` bytes.
  void CutTo(size_t size);

  // Whether a Flush has anything to do.
  bool behind() const { return behind_ || Vanished(); }
  // Writes all that is buffered, in one write.
  absl::Status Flush(StorageMeter& meter);

 private:
  bool Vanished() const;
  absl::Status Reopen(bool vanished);

  std::filesystem::path path_;
  std::optional<File> file_;
  bool in_sync_ = false;  // Whether `file_` is open, and ends at `written_`.
  size_t written_ = 0;
  std::string pending_;
  bool behind_ = false;
  absl::Status given_up_;
};

}  // namespace muster
