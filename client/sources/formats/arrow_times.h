#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arrow/type_fwd.h"
#include "core/base/status.h"

// What Arrow's columns say of their times, beyond a count since 1970.
namespace muster {

// How pandas counts the periods of a column, such as months.
class Periods {
 public:
  // Nothing unless `field` holds periods of a known kind.
  static std::optional<Periods> Of(const arrow::Field& field);

  // In seconds since the Unix epoch.
  double StartOf(int64_t count) const;

 private:
  // Periods are of months, of business days, or else of seconds.
  int months_ = 0;
  bool business_ = false;
  double seconds_ = 0;
  double first_ = 0;  // Where period 0 starts, in months or seconds.
};

// The seconds east of UTC of each of `times`, in a zone such as "Europe/Berlin" or "+01:00".
absl::Status ZoneOffsets(const std::string& zone, std::span<const double> times,
                         std::vector<double>& offsets);

}  // namespace muster
