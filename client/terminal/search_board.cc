#include "client/terminal/search_board.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "client/terminal/progress_bar.h"
#include "core/base/wording.h"

namespace muster {
namespace {

constexpr size_t kBoardRows = 5;

}  // namespace

void SearchBoard::Take(const v1::Event& event) {
  if (event.has_started()) search_ = event.started().search();
  if (event.has_started() || event.has_trial()) since_news_.Lap();
  if (!event.has_trial()) return;
  const v1::Trial& trial = event.trial();
  ended_ = std::max(ended_, trial.trial());
  search_.set_elapsed(std::max(search_.elapsed(), trial.elapsed()));
  if (trial.has_validation()) best_[trial.trial()] = trial;
  // Until the search has started, it is not known whether higher is better.
  while (active() && best_.size() > kBoardRows)
    best_.erase(Ranked(best_, search_.mode()).back()->trial());
}

std::string SearchBoard::Table(size_t width) const {
  const std::string table = AlignedTable(BestTrialsTable(best_, search_, kBoardRows));
  std::string text;
  for (std::string_view line : absl::StrSplit(table, '\n', absl::SkipEmpty())) {
    if (line.size() > width) line = line.substr(0, line.rfind(' ', width));
    absl::StrAppend(&text, line, "\n");
  }
  return text;
}

std::string SearchBoard::Text(size_t width) const {
  const double elapsed = search_.elapsed() + since_news_.Seconds();
  double done = search_.has_seconds() ? elapsed / search_.seconds() : 0;
  if (search_.has_trials())
    done = std::max(done, static_cast<double>(ended_) / static_cast<double>(search_.trials()));
  const std::string progress = absl::StrCat(Count(ended_, "trial"), " in ", DurationText(elapsed),
                                            "; the budget is ", BudgetText(search_));
  return Table(width) + BarLine(std::min(done, 1.0), {progress}, width);
}

}  // namespace muster
