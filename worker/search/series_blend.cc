#include "worker/search/series_blend.h"

#include "core/base/status.h"
#include "core/wire/search.h"
#include "core/wire/series.h"
#include "worker/task/model_factory.h"

namespace muster {

std::vector<v1::ModelSpec> LocalMembers(const v1::JobPlan& search) {
  std::vector<v1::ModelSpec> members;
  for (const std::string_view type : kLocalTypes) {
    if (type == "seasonal_naive" && search.spec().data().series().season() == 1) continue;

    v1::ModelSpec& member = members.emplace_back();
    member.set_type(type);
    member.set_prediction_length(search.spec().model().prediction_length());
    member.set_context_length(search.spec().model().context_length());
    member.set_scale_length(member.context_length());
  }
  return members;
}

absl::StatusOr<ForecastBlend> ChooseSeriesBlend(const v1::JobPlan& search, const Windows& windows,
                                                std::span<const v1::TrialOutcome> outcomes,
                                                const std::stop_token& stop) {
  // They are scaled as the ensemble will scale them.
  const Windows blended = BlendedWindows(windows).For(WindowSpecOf(search.spec(), search.schema()));
  std::vector<ForecastCandidate> candidates;
  for (const v1::TrialOutcome& outcome : outcomes) {
    const auto& outputs = outcome.networks(0).outputs();
    candidates.push_back({outcome.spec().model().type(), {outputs.begin(), outputs.end()}});
  }
  for (const v1::ModelSpec& member : LocalMembers(search)) {
    MUSTER_ASSIGN_OR_RETURN(const auto model, MakeForecastModel(search, member));
    MUSTER_ASSIGN_OR_RETURN(const auto engine, model->MakeEngine({}));
    const Windows own = blended.For(model->windows());
    Deciles& deciles = candidates.emplace_back(member.type()).deciles;
    const auto keep = [&](const Forecast& forecast) {
      AppendDeciles(forecast, own.spec().horizon, deciles);
      return absl::OkStatus();
    };
    MUSTER_RETURN_IF_ERROR(
        model->MakeForecasts(own, *engine)
            ->ForEach(*model->MakeSamples(own, WindowUse::kHeldOut), SoloCollective(), stop, keep)
            .status());
  }
  return ChooseForecastBlend(blended, std::move(candidates), search.spec().search().metric(), stop);
}

}  // namespace muster
