#include "client/terminal/terminal.h"

#include <unistd.h>

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "core/base/wording.h"
#include "report/format.h"

namespace muster {

std::string WithoutPasswords(std::string text) {
  const size_t colon = text.find(':', std::min(text.find("://"), text.size()) + 3);
  if (const size_t at = text.rfind('@'); at != std::string::npos && colon < text.find('@'))
    text.replace(colon + 1, at - colon - 1, "***");
  constexpr std::string_view kKey = "password=";
  if (const size_t key = text.find(kKey); key != std::string::npos)
    text.replace(key + kKey.size(), std::string::npos, "***");
  return text;
}

void Tell(std::string_view message) {
  std::fprintf(stderr, "muster: %s\n", Printable(WithoutPasswords(std::string(message))).c_str());
}

ReadingProgress::~ReadingProgress() {
  if (on_screen_) std::fputs(kClearLine, stderr);
}

void ReadingProgress::Show(int64_t rows, std::optional<double> share) {
  const double seconds = clock_.Seconds();
  if (seconds < due_) return;
  std::string line = activity_ + ":";
  if (rows > 0)
    absl::StrAppend(&line, " ", Abbreviate(static_cast<double>(rows)), " rows", share ? "," : "");
  if (share && *share > 0) {
    absl::StrAppend(&line, " ", static_cast<int>(100 * *share), "%, ",
                    DurationText(seconds * (1 - *share) / *share), " left");
  }
  on_screen_ = isatty(STDERR_FILENO) != 0;
  due_ = seconds + (on_screen_ ? 0.1 : 10);
  if (on_screen_) {
    std::fprintf(stderr, "%s%s", kClearLine, line.c_str());
  } else {
    Tell(line);
  }
}

}  // namespace muster
