#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "client/results/storage_meter.h"
#include "core/base/files.h"

namespace muster {

// A file that grows in batches. Only Flush writes, and the first replaces any file that was there.
// What could not be written waits for the next, which also puts back a file that has vanished.
class LogFile {
 public:
  // A file that fails for so long is given up, rather than fill the memory.
  static constexpr size_t kMostPendingBytes = size_t{256} << 20;

  explicit LogFile(std::filesystem::path path) : path_(std::move(path)) {}

  // Even no bytes make the file exist.
  void Append(std::string_view bytes);
  size_t size() const { return written_ + pending_.size(); }
  // Takes back all but the first `size` bytes.
  void CutTo(size_t size);

  bool behind() const { return behind_ || Vanished(); }
  // One write, however much there is.
  absl::Status Flush(StorageMeter& meter);

 private:
  bool Vanished() const;
  absl::Status Reopen(bool vanished);

  std::filesystem::path path_;
  std::optional<File> file_;
  bool sound_ = false;  // Whether that is open, and ends at `written_`.
  size_t written_ = 0;
  std::string pending_;
  bool behind_ = false;
  absl::Status given_up_;
};

}  // namespace muster
