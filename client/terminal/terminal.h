#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/stopwatch.h"

// Standard error, which is for the person at the terminal and never part of a command's output.
namespace muster {

inline constexpr const char* kClearLine = "\r\x1b[K";

// Prints a line, with anything that looks like a database's password hidden.
void Tell(std::string_view message);

// Shows how the reading of a source goes, once that has taken a while: on a terminal as a line that
// is rewritten and then cleared, and elsewhere as a line now and then.
class ReadingProgress {
 public:
  explicit ReadingProgress(std::string activity) : activity_(std::move(activity)) {}
  ~ReadingProgress();

  void Show(int64_t rows, std::optional<double> share);

 private:
  std::string activity_;
  Stopwatch clock_;
  double due_ = 0.5;
  bool on_screen_ = false;
};

}  // namespace muster
