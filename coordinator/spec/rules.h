#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/base/wording.h"

namespace muster {

// A validator for a spec's keys. It runs checks, and keeps the error of the first that fails.
class Rules {
 public:
  template <typename... Parts>
  void Require(bool holds, std::string_view key, const Parts&... otherwise) {
    if (!holds) status_.Update(Invalid(key, ": ", otherwise...));
  }

  void OneOf(std::string_view key, const std::string& value,
             const std::vector<std::string>& choices) {
    Require(std::ranges::count(choices, value) > 0, key, "unknown value \"", value, "\"",
            Suggest(value, choices));
  }

  void Between(std::string_view key, int64_t value, int64_t least, int64_t most) {
    Require(value >= least, key, "must be at least ", least, ", not ", value);
    Require(value <= most, key, "must be at most ", most, ", not ", value);
  }

  void Positive(std::string_view key, double value) {
    Require(value > 0 && std::isfinite(value), key, "must be above 0, not ", value);
  }

  void NotNegative(std::string_view key, double value) {
    Require(value >= 0 && std::isfinite(value), key, "must be 0 or more, not ", value);
  }

  void BelowOne(std::string_view key, double value) {
    Require(value >= 0 && value < 1, key, "must be at least 0 and below 1, not ", value);
  }

  // Refuses a key that is `set` where it does not apply, and so would be ignored. `what` names the
  // jobs that it applies to.
  void OnlyFor(std::string_view key, bool set, bool applies, std::string_view what) {
    Require(!set || applies, key, "applies only to ", what, "; remove it, or set it to null");
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

}  // namespace muster
