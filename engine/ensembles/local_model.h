#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "engine/ensembles/untrained_model.h"

namespace muster {

// A member of an ensemble that forecasts each series from its own past alone, by a fixed rule. Its
// spread is that of the rule's errors in the window.
class LocalModel : public UntrainedModel {
 public:
  enum class Rule : uint8_t { kNaive, kSeasonalNaive, kSmoothing };

  LocalModel(WindowSpec windows, Rule rule) : UntrainedModel(std::move(windows)), rule_(rule) {}

  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) override;
  std::unique_ptr<Forecasts> MakeForecasts(const Windows& windows, Engine& engine) const override;

 private:
  Rule rule_;
};

}  // namespace muster
