#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace muster {

// The source location of each key of a job, for error messages: a line of the job file, or a --set
// flag. Keys are dotted paths.
class KeyOrigins {
 public:
  // `file` is empty for YAML on the command line.
  explicit KeyOrigins(std::string file) : file_(std::move(file)) {}

  void NoteLine(const std::string& key, int line) { lines_[key] = line; }
  void NoteFlag(const std::string& key) { flags_.push_back(key); }

  // The flag that set `key` or one of its parents, if any did.
  std::optional<std::string> FlagOf(std::string_view key) const;

  // Returns a location such as "job.yaml:14" or "--set KEY". A key that was not given takes its
  // nearest parent's location.
  std::string Where(std::string_view key) const;

  // Prefixes the key's location to an INVALID_ARGUMENT error that begins with a key, as the
  // coordinator's errors do. Any other status is returned as it is.
  absl::Status Locate(const absl::Status& status) const;
  // Returns an error of `message`, prefixed with the location of `key`.
  absl::Status ErrorAt(std::string_view key, std::string_view message) const;

 private:
  std::string file_;
  std::map<std::string, int, std::less<>> lines_;
  std::vector<std::string> flags_;
};

}  // namespace muster
