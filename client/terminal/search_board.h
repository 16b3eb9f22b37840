#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/base/stopwatch.h"
#include "muster/v1/job.pb.h"
#include "report/trial_text.h"

namespace muster {

// The live table of a search's best trials, above a bar of its budget. One thread may call it.
class SearchBoard {
 public:
  void Take(const v1::Event& event);

  bool active() const { return search_.has_trials() || search_.has_seconds(); }

  // The table alone, as whole lines that are at most `width` wide.
  std::string Table(size_t width) const;

  // The table and then the bar, with no newline at the end.
  std::string Text(size_t width) const;

 private:
  v1::SearchProgress search_;
  TrialsByNumber best_;
  int64_t ended_ = 0;
  Stopwatch since_news_;  // Since `search_.elapsed`.
};

}  // namespace muster
