#include "client/terminal/event_printer.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "client/terminal/render.h"
#include "client/terminal/terminal.h"

namespace muster {
namespace {

constexpr double kSecondsBetweenLines = 1;

size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return absl::OkStatus();
  }
  if (errno == EPIPE) return absl::CancelledError("standard output was closed");
  return absl::ErrnoToStatus(errno, "standard output");
}

EventPrinter::Style EventPrinter::StyleFor(bool json, bool following) {
  if (json) return Style::kJson;
  const char* terminal = std::getenv("TERM");
  const bool dumb = terminal != nullptr && std::string_view(terminal) == "dumb";
  return following && isatty(STDOUT_FILENO) != 0 && !dumb ? Style::kBar : Style::kLines;
}

EventPrinter::~EventPrinter() {
  if (!eraser_.empty()) Print(eraser_).IgnoreError();
}

absl::Status EventPrinter::Take(const v1::ReadEventsResponse& news) {
  std::string text = std::exchange(eraser_, "");
  bool finished = false;
  for (const v1::Event& event : news.events()) {
    if (event.has_started()) {
      epochs_ = event.started().epochs();
      bar_.Start(event.started());
    }
    if (event.has_epoch()) bar_.Observe(event.epoch());
    board_.Take(event);
    finished |= event.has_finished();
    if (style_ == Style::kJson) {
      text += EventJson(event);
    } else if (style_ == Style::kBar && !DeservesLine(event)) {
      if (event.has_epoch()) skipped_line_ = EventText(event, epochs_);
    } else {
      if (event.has_finished()) text += skipped_line_ + board_.Table(SIZE_MAX);
      if (event.has_finished() || event.has_epoch()) skipped_line_.clear();
      text += EventText(event, epochs_);
    }
  }
  if (style_ != Style::kBar || finished) return Print(text);
  const size_t width = TerminalWidth() - 1;
  const std::string live =
      board_.active() ? board_.Text(width) : bar_.Line(news.step(), clock_.Seconds(), width);
  eraser_ = kClearLine;
  for (auto lines = std::ranges::count(live, '\n'); lines > 0; --lines) eraser_ += "\x1b[A\x1b[K";
  return Print(text + live);
}

bool EventPrinter::DeservesLine(const v1::Event& event) {
  if (event.has_trial() && !event.trial().has_error()) return false;
  if (!event.has_epoch() && !event.has_step() && !event.has_trial()) return true;
  double& last = event.has_step() ? last_step_time_ : last_epoch_time_;
  if (event.time() - last < kSecondsBetweenLines) return false;
  last = event.time();
  return true;
}

}  // namespace muster
