#include "report/trial_text.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "core/base/wording.h"
#include "core/wire/json.h"
#include "core/wire/search.h"

namespace muster {

std::vector<const v1::Trial*> Ranked(const TrialsByNumber& trials, const std::string& mode) {
  std::vector<const v1::Trial*> ranked;
  for (const auto& [number, trial] : trials) {
    if (trial.has_validation()) ranked.push_back(&trial);
  }
  std::ranges::stable_sort(ranked, {}, [&mode](const v1::Trial* trial) {
    return std::pair(-trial->folds(), Badness(mode, trial->score()));
  });
  return ranked;
}

std::string SettingsText(const v1::Trial& trial) {
  const Json settings = ToJson(trial.settings());
  std::vector<std::string> words;
  std::ptrdiff_t of_training = 0;  // These go first, since a narrow terminal cuts the rest.
  for (const auto& [key, value] : settings.items()) {
    // A name such as "lr" says enough, but "type" and an index do not.
    size_t dot = key.rfind('.');
    if (key.ends_with(".type") || key.find_first_of("0123456789") != std::string::npos)
      dot = key.find('.');
    words.insert(key.starts_with("train.") ? words.begin() + of_training++ : words.end(),
                 absl::StrCat(key.substr(dot + 1), "=",
                              value.is_string() ? value.get<std::string>() : Dump(value)));
  }
  return absl::StrJoin(words, " ");
}

std::vector<Row> BestTrialsTable(const TrialsByNumber& trials, const v1::SearchProgress& search,
                                 size_t most) {
  std::vector<Row> rows = {{"trial", search.metric(), "time", "settings"}};
  for (const v1::Trial* trial : Ranked(trials, search.mode())) {
    if (rows.size() > most) break;
    rows.push_back({absl::StrCat(trial->trial()), ScoreText(trial->score()),
                    DurationText(trial->seconds()), SettingsText(*trial)});
  }
  return rows.size() > 1 ? rows : std::vector<Row>();
}

std::string BudgetText(const v1::SearchProgress& search) {
  std::vector<std::string> budgets;
  if (search.has_trials()) budgets.push_back(Count(search.trials(), "trial"));
  if (search.has_seconds()) budgets.push_back(DurationText(search.seconds()));
  return Alternatives(budgets);
}

std::string ChoiceText(const v1::SearchResult& search) {
  if (search.members().empty())
    return absl::StrCat("trial ", search.best_trial(), " of ", search.trials());
  const auto describe = [](std::string* out, const v1::TrialShare& member) {
    absl::StrAppend(out, member.trial() == 0 ? member.type() : absl::StrCat(member.trial()), " (",
                    Share(member.share(), 1), ")");
  };
  const auto naive = std::ranges::count(search.members(), 0, &v1::TrialShare::trial);
  const int64_t trained = search.members_size() - naive;
  return absl::StrCat("an ensemble of ",
                      trained == 0 ? "simple forecasts, which beat" : absl::StrCat(trained, " of"),
                      " ", Count(search.trials(), "trial"), ": ",
                      absl::StrJoin(search.members(), ", ", describe));
}

}  // namespace muster
