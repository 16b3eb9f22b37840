#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/stopwatch.h"

// Messages and progress on standard error, which is for the person at the terminal and never part
// of a command's output.
namespace muster {

inline constexpr const char* kClearLine = "\r\x1b[K";

// Hides what follows "://user:" up to the last "@", and what follows "password=".
std::string WithoutPasswords(std::string text);

// Prints "muster: " and `message` as a line, with anything that looks like a database's password
// hidden.
void Tell(std::string_view message);

// A progress indicator for the reading of a source, which appears once that has taken a while: on a
// terminal as a line that is rewritten and then cleared, and elsewhere as a line now and then. One
// thread at a time may call it.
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
