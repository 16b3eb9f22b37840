#include "engine/ensembles/forecast_ensemble.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "engine/ensembles/ensemble_engine.h"

namespace muster {
namespace {

class EnsembleForecasts : public Forecasts {
 public:
  EnsembleForecasts(const Windows& windows, double factor) : Forecasts(windows), factor_(factor) {}

  void AddMember(const ForecastModel& model, Engine& engine, double weight) {
    Member& member = members_.emplace_back(windows().For(model.windows()), weight);
    member.samples = model.MakeSamples(member.windows, WindowUse::kHeldOut);
    member.forecasts = model.MakeForecasts(member.windows, engine);
  }

  int64_t batch_rows() const override {
    int64_t rows = Forecasts::batch_rows();
    for (const Member& member : members_) rows = std::min(rows, member.forecasts->batch_rows());
    return rows;
  }

  absl::Status ForEachIn(const Batch& batch, const Visit& visit) override {
    const int horizon = windows().spec().horizon;
    const std::vector<uint64_t>& origins = windows().origins();
    std::vector<int64_t> indexes;
    indexes.reserve(batch.ids.size());
    for (const uint64_t id : batch.ids)
      indexes.push_back(std::ranges::lower_bound(origins, id) - origins.begin());
    std::vector<Window> own;
    own.reserve(batch.ids.size());
    for (const uint64_t id : batch.ids) own.push_back(windows().At(id));
    std::vector<Knots> means(batch.rows() * horizon);
    std::vector<double> totals(means.size());
    std::vector<double> variances(means.size());
    for (Member& member : members_) {
      size_t at = 0;
      const auto add = [&](const Forecast& forecast) {
        for (int ahead = 0; ahead < horizon; ++ahead, ++at) {
          const Knots knots = forecast.KnotsAt(ahead);
          const double width = knots[kFirstDecile + kDeciles - 1] - knots[kFirstDecile];
          const double weight =
              member.weight * Sharpness(windows().spec(), own[at / horizon], width);
          const double share = weight / (totals[at] += weight);
          const double apart = knots[kMedianKnot] - means[at][kMedianKnot];
          variances[at] = (1 - share) * (variances[at] + share * apart * apart);
          for (int knot = 0; knot < kKnots; ++knot)
            means[at][knot] += share * (knots[knot] - means[at][knot]);
        }
        return absl::OkStatus();
      };
      MUSTER_RETURN_IF_ERROR(member.samples->Gather(indexes, member.batch));
      MUSTER_RETURN_IF_ERROR(member.forecasts->ForEachIn(member.batch, add));
    }
    for (size_t at = 0; at < means.size(); ++at) {
      const double median = means[at][kMedianKnot];
      for (int knot = 0; knot < kKnots; ++knot)
        means[at][knot] =
            median + factor_ * WithDisagreement(knot, means[at][knot] - median, variances[at]);
    }
    for (int64_t row = 0; row < batch.rows(); ++row) {
      MUSTER_RETURN_IF_ERROR(
          Give(own[row], std::span(means).subspan(row * horizon, horizon), visit));
    }
    return absl::OkStatus();
  }

 private:
  struct Member {
    Windows windows;
    double weight;
    std::unique_ptr<Samples> samples;
    std::unique_ptr<Forecasts> forecasts;
    Batch batch;
  };

  std::deque<Member> members_;  // It keeps each member's windows where they are.
  double factor_;
};

}  // namespace

double Sharpness(const WindowSpec& spec, const Window& window, double width) {
  // A member that claims to be certain must not silence the others.
  const double least = 0.03 * window.scale + (spec.whole ? 1 : 0);
  return window.scale / (width + least);
}

double WithDisagreement(int knot, double away, double variance) {
  // These are the knots of a logistic distribution whose variance is 2.
  static const Knots kUnit = [] {
    Knots unit{};
    std::ranges::transform(kKnotLevels, unit.begin(),
                           [](double level) { return 0.78 * Logit(level); });
    return unit;
  }();
  return std::copysign(std::sqrt(away * away + kUnit[knot] * kUnit[knot] * variance), kUnit[knot]);
}

absl::StatusOr<std::unique_ptr<Engine>> ForecastEnsemble::MakeEngine(
    const EngineSettings& settings) {
  return MakeEnsembleEngine(members_, weights_, settings);
}

std::unique_ptr<Forecasts> ForecastEnsemble::MakeForecasts(const Windows& windows,
                                                           Engine& engine) const {
  auto forecasts = std::make_unique<EnsembleForecasts>(windows, interval_factor_);
  for (size_t m = 0; m < members_.size(); ++m)
    forecasts->AddMember(*members_[m], dynamic_cast<EnsembleEngine&>(engine).member(m),
                         weights_[m]);
  return forecasts;
}

}  // namespace muster
