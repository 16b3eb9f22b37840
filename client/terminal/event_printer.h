#pragma once

#include <cstdint>
#include <string>

#include "client/terminal/progress_bar.h"
#include "client/terminal/search_board.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

// Writes to standard output, and flushes it. It fails with CANCELLED if the reader has closed the
// pipe.
absl::Status Print(std::string_view text);

// The printer of one job's events on standard output, as they come. One thread may call it.
class EventPrinter {
 public:
  enum class Style : uint8_t {
    kJson,
    kLines,
    kBar,  // A progress bar, under lines for some epochs and steps, and for all other events.
  };

  // Returns kJson for `json`, kBar when `following` on a terminal, and otherwise kLines.
  static Style StyleFor(bool json, bool following);

  explicit EventPrinter(Style style) : style_(style) {}
  // Leaves the terminal on a clean line.
  ~EventPrinter();

  absl::Status Take(const v1::ReadEventsResponse& news);

 private:
  // Whether an event gets a line above the bar. Quick epochs and steps would scroll by unread, and
  // the board shows the trials.
  bool DeservesLine(const v1::Event& event);

  Style style_;
  int64_t epochs_ = 0;
  ProgressBar bar_;
  SearchBoard board_;
  std::string eraser_;  // Takes the bar, or the board, off the screen again.
  Stopwatch clock_;
  // The times of the last epoch and the last step that got a line.
  double last_epoch_time_ = 0;
  double last_step_time_ = 0;
  std::string skipped_line_;  // The latest epoch's line, if it was not printed.
};

}  // namespace muster
