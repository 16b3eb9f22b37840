#include "coordinator/series/head_rules.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "coordinator/series/time_rules.h"

namespace muster {
namespace {

// Amounts that are not whole are counted in units of which a usual one has this many.
constexpr double kCountsInAnAmount = 8;

struct Demand {
  double points = 0;
  double zeros = 0;
  double starts = 0;  // Values above zero that follow a zero.
  double sum = 0;
  bool whole = true;

  explicit Demand(const SeriesPart& part) {
    double last = 1;
    for (int64_t at = part.points.begin; at < part.points.end; ++at) {
      const double value = part.series->TargetAt(at);
      if (std::isnan(value)) continue;
      ++points;
      zeros += value == 0 ? 1 : 0;
      starts += std::exchange(last, value) == 0 && value > 0 ? 1 : 0;
      sum += value;
      whole &= value == std::floor(value);
    }
  }

  // Zeros that come in long stretches, as at night, are foreseen well enough by any head.
  bool IsIntermittent() const {
    return zeros >= 0.3 * points && starts >= 2 && starts >= 0.2 * (points - zeros);
  }
};

}  // namespace

void ChooseHead(std::span<const SeriesPart> train, v1::ModelSpec& model, v1::SeriesSchema& schema,
                std::vector<std::string>& notices) {
  if (model.type() != "deepar" || model.has_distribution()) return;
  model.set_distribution("student_t");
  if (!schema.nonnegative()) return;
  bool whole = true;
  std::vector<double> amounts;  // The mean value above zero of each intermittent series.
  for (const SeriesPart& part : train) {
    const Demand demand(part);
    whole &= demand.whole;
    if (demand.IsIntermittent()) amounts.push_back(demand.sum / (demand.points - demand.zeros));
  }
  // Counts lose little by that head, so a few such series decide. Other amounts get rounded by it.
  if (amounts.empty() || amounts.size() * (whole ? 20 : 2) < train.size()) return;
  model.set_distribution("negative_binomial");
  std::ranges::sort(amounts);
  schema.set_count_unit(whole ? 1 : amounts[amounts.size() / 10] / kCountsInAnAmount);
  notices.push_back(absl::StrCat(amounts.size(), " of the ", train.size(),
                                 " series are often zero, so model.distribution is "
                                 "negative_binomial"));
}

}  // namespace muster
