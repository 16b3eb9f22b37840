#include "client/terminal/event_printer.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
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
  if (bar_shown_) Print(kClearLine).IgnoreError();
}

absl::Status EventPrinter::Take(const v1::ReadEventsResponse& news) {
  std::string text(bar_shown_ ? kClearLine : "");
  bool finished = false;
  for (const v1::Event& event : news.events()) {
    if (event.has_started()) {
      epochs_ = event.started().epochs();
      bar_.Start(event.started());
    }
    if (event.has_epoch()) bar_.Observe(event.epoch());
    finished |= event.has_finished();
    if (style_ == Style::kJson) {
      text += EventJson(event);
    } else if (style_ == Style::kBar && !DeservesLine(event)) {
      if (event.has_epoch()) skipped_line_ = EventText(event, epochs_);
    } else {
      if (event.has_finished()) text += skipped_line_;
      if (event.has_finished() || event.has_epoch()) skipped_line_.clear();
      text += EventText(event, epochs_);
    }
  }
  bar_shown_ = style_ == Style::kBar && !finished;
  if (bar_shown_) text += bar_.Line(news.step(), clock_.Seconds(), TerminalWidth() - 1);
  return Print(text);
}

bool EventPrinter::DeservesLine(const v1::Event& event) {
  if (!event.has_epoch() && !event.has_step()) return true;
  double& last = event.has_epoch() ? last_epoch_time_ : last_step_time_;
  if (event.time() - last < kSecondsBetweenLines) return false;
  last = event.time();
  return true;
}

}  // namespace muster
