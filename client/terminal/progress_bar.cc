#include "client/terminal/progress_bar.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/format.h"

namespace muster {
namespace {

constexpr double kRateWindowSeconds = 5;

}  // namespace

void ProgressBar::Start(const v1::Started& started) {
  started_ = started;
  recent_.clear();
}

std::string ProgressBar::Line(int64_t step, double seconds, size_t width) {
  if (started_.epochs() == 0) return "";
  // A live source may not tell the job's steps, or may give more than it told.
  const bool by_steps = started_.steps() > 0;
  if (!recent_.empty() && step < recent_.back().second) recent_.clear();  // It was rewound.
  // Until the first step, the workers are still loading; that would drag the rate down.
  if (step > 0 && (recent_.empty() || step > recent_.back().second))
    recent_.emplace_back(seconds, step);
  while (recent_.size() > 2 && recent_[1].first < seconds - kRateWindowSeconds) recent_.pop_front();

  const double done =
      std::min(1.0, static_cast<double>(by_steps ? step : last_.epoch()) /
                        static_cast<double>(by_steps ? started_.steps() : started_.epochs()));
  std::vector<std::string> fields = {absl::StrCat(
      "epoch ", std::min(last_.epoch() + 1, started_.epochs()), "/", started_.epochs())};
  if (recent_.size() > 1 && recent_.back().first > recent_.front().first) {
    const double steps_per_second =
        static_cast<double>(recent_.back().second - recent_.front().second) /
        (recent_.back().first - recent_.front().first);
    fields.push_back(Abbreviate(steps_per_second) + " steps/s");
    fields.push_back(
        step <= started_.steps()
            ? DurationText(static_cast<double>(started_.steps() - step) / steps_per_second) +
                  " left"
            : absl::StrCat("step ", step));
  }
  if (last_.epoch() > 0) fields.push_back(absl::StrFormat("loss %#.4g", last_.train_loss()));

  return BarLine(done, std::move(fields), width);
}

std::string BarLine(double done, std::vector<std::string> fields, size_t width) {
  fields.insert(fields.begin(), absl::StrFormat("%3d%%", static_cast<int>(100 * done)));
  const size_t cells = std::clamp<size_t>(width - std::min<size_t>(width, 70), 8, 40);
  std::string bar(std::min(cells, static_cast<size_t>(done * static_cast<double>(cells))), '#');
  bar.resize(cells, '-');
  std::string line = absl::StrCat("[", bar, "]").substr(0, width);
  for (const std::string& field : fields) {
    if (line.size() + 2 + field.size() > width) break;  // A cut number would be misread.
    absl::StrAppend(&line, "  ", field);
  }
  return line;
}

}  // namespace muster
