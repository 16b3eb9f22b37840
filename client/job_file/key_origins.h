#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace muster {

// Where each key of a job was given: a line of the file, or a --set flag. Keys are dotted paths.
class KeyOrigins {
 public:
  // `file` is empty for YAML on the command line.
  explicit KeyOrigins(std::string file) : file_(std::move(file)) {}

  void NoteLine(const std::string& key, int line) { lines_[key] = line; }
  void NoteFlag(const std::string& key) { flags_.push_back(key); }

  // The flag that set `key` or one of its parents, if any did.
  std::optional<std::string> FlagOf(std::string_view key) const;

  // "job.yaml:14", or "--set KEY". A key that was not given takes its nearest parent's line.
  std::string Where(std::string_view key) const;

  // Puts the place before an error that begins with a key, as the coordinator's do.
  absl::Status Locate(const absl::Status& status) const;
  // The same for any message about `key`.
  absl::Status ErrorAt(std::string_view key, std::string_view message) const;

 private:
  std::string file_;
  std::map<std::string, int, std::less<>> lines_;
  std::vector<std::string> flags_;
};

}  // namespace muster
