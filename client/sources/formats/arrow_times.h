#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arrow/type_fwd.h"
#include "core/base/status.h"

// Decodes the pandas periods and the time zones of Arrow's columns.
namespace muster {

// The frequency of a column of pandas periods, such as months, which are stored as counts.
class Periods {
 public:
  // Returns nullopt unless `field` holds periods of a known frequency.
  static std::optional<Periods> Of(const arrow::Field& field);

  // Returns the start of the period `count`, in seconds since the Unix epoch.
  double StartOf(int64_t count) const;

 private:
  // Periods are of months, of business days, or else of seconds.
  int months_ = 0;
  bool business_ = false;
  double seconds_ = 0;
  double first_ = 0;  // Where period 0 starts, in months or seconds.
};

// Fills `offsets` with the UTC offset in seconds of each of `times`, in a zone such as
// "Europe/Berlin" or "+01:00".
absl::Status ZoneOffsets(const std::string& zone, std::span<const double> times,
                         std::vector<double>& offsets);

}  // namespace muster
