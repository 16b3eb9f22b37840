#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "coordinator/spec/model_rules.h"

// The rules of the forecasting models, and the parts that they share.
namespace muster {

std::unique_ptr<ModelRules> RnnRules();
std::unique_ptr<ModelRules> DeepArRules();
std::unique_ptr<ModelRules> DirectRules();
std::unique_ptr<ModelRules> AutoSeriesRules();
std::unique_ptr<ModelRules> SeriesEnsembleRules();

// The most values that one window's inputs, or its forecast, may have.
inline constexpr int64_t kMaxWindowValues = int64_t{1} << 24;

// The context of a recurrent forecaster whose job gives none.
int RecurrentContext(int horizon, int season);

// How many windows a forecaster draws in all if its job gives no length, of a split that has
// `windows`. Neighbouring windows overlap, so after a few passes a network knows their noise.
double RecurrentDraws(double windows);
double DirectDraws(double windows);

struct LayerDefaults {
  int hidden;
  int layers;
  double dropout;
};

void ResolveLayers(const LayerDefaults& defaults, v1::ModelSpec& model, Rules& rules);
void ResolveQuantiles(v1::ModelSpec& model, Rules& rules);
// Sorts a list of lags, and checks it.
void ResolveLags(std::string_view key, google::protobuf::RepeatedField<int32_t>& lags,
                 Rules& rules);

// Refuses a lag that reaches beyond every training series.
absl::Status CheckLongestLag(std::string_view key, int lag, const TrainingSeries& train);

// Gives `schema` a count unit if the series are intermittent, and then returns how many are.
// Otherwise it returns 0.
size_t FitCounts(const TrainingSeries& train, v1::SeriesSchema& schema);

// Sets the epochs in which a job draws about `draws` of its `windows`, unless it has max_steps.
void SetDraws(double draws, int64_t windows, v1::TrainSpec& train);

}  // namespace muster
