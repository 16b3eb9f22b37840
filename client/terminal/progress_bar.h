#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "muster/v1/job.pb.h"

namespace muster {

// A bar of the share that is `done`, with its percentage and as many `fields` as fit in `width`.
std::string BarLine(double done, std::vector<std::string> fields, size_t width);

// A job's progress bar, as one line of a terminal. The rate is that of the last few seconds. One
// thread may call it.
class ProgressBar {
 public:
  void Start(const v1::Started& started);
  void Observe(const v1::EpochStats& stats) { last_ = stats; }

  // The line for `step` steps done at `seconds` on any clock, at most `width` wide. Empty before
  // Start.
  std::string Line(int64_t step, double seconds, size_t width);

 private:
  v1::Started started_;
  v1::EpochStats last_;
  std::deque<std::pair<double, int64_t>> recent_;  // Seconds and steps.
};

}  // namespace muster
