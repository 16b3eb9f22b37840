#pragma once

#include <cstdint>
#include <string>

#include "client/terminal/progress_bar.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

// Writes to standard output, at once. Fails when nobody reads it any more.
absl::Status Print(std::string_view text);

// Prints one job's events as they come.
class EventPrinter {
 public:
  enum class Style : uint8_t {
    kJson,
    kLines,
    kBar,  // A progress bar, under lines for some epochs and steps, and for all other events.
  };

  // The bar is for following on a terminal.
  static Style StyleFor(bool json, bool following);

  explicit EventPrinter(Style style) : style_(style) {}
  // Leaves the terminal on a clean line.
  ~EventPrinter();

  absl::Status Take(const v1::ReadEventsResponse& news);

 private:
  // Whether an event gets a line above the bar. Quick epochs and steps would scroll by unread.
  bool DeservesLine(const v1::Event& event);

  Style style_;
  int64_t epochs_ = 0;
  ProgressBar bar_;
  bool bar_shown_ = false;
  Stopwatch clock_;
  double last_epoch_time_ = 0;  // These two are of the last that got a line.
  double last_step_time_ = 0;
  std::string skipped_line_;  // The latest epoch's, if it got none.
};

}  // namespace muster
