#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coordinator/spec/rules.h"
#include "core/series/frequency.h"
#include "muster/v1/job.pb.h"

namespace muster {

// What a forecaster's rules may see of the series that it trains on.
struct TrainingSeries {
  std::optional<Frequency> frequency;
  int season = 1;
  std::vector<std::span<const double>> targets;  // The target values of each series. NaN is a gap.

  // The length that this share of the series is within.
  int64_t LengthAt(double share) const;
};

// The defaults and checks of one model type. The methods are called in the order below, and only
// for a spec whose keys the table of model types allows. Implementations keep no state, so any
// thread may call them. Errors begin with the key at fault.
class ModelRules {
 public:
  virtual ~ModelRules() = default;

  // Sets the defaults of `data` that differ for this type, before the general ones are set.
  virtual void ResolveData(v1::JobSpec& /*spec*/, Rules& /*rules*/) const {}

  // Fills in and checks the keys of `model`, and sets the defaults of `train` that differ for this
  // type.
  virtual void Resolve(v1::JobSpec& spec, Rules& rules) const = 0;

  // For a forecaster: fills in the keys of its windows that depend on the series. After it,
  // model.context_length and model.scale_length must be set.
  virtual absl::Status FitWindows(const TrainingSeries& /*train*/, v1::ModelSpec& /*model*/) const {
    return absl::OkStatus();
  }

  // For a forecaster: chooses the outputs that suit the series, once their schema is fitted.
  virtual void ChooseHead(const TrainingSeries& /*train*/, v1::ModelSpec& /*model*/,
                          v1::SeriesSchema& /*schema*/,
                          std::vector<std::string>& /*notices*/) const {}

  // Checks the model against the plan's schema, its size above all, and fills in the keys that
  // follow from the schema. It may be called more than once.
  virtual absl::Status FitToSchema(v1::JobPlan& plan) const = 0;

  // Sets the length of a job that gives no epochs, if it depends on the samples of a pass.
  virtual void FitLength(int64_t /*samples*/, v1::TrainSpec& /*train*/) const {}

  // Whether a saved forecaster's spec has the keys that FitWindows and ChooseHead fill in.
  virtual bool IsFitted(const v1::ModelSpec& /*model*/) const { return true; }
};

// The rules of a job's model type, or null if the table has no such type. A resolved spec has
// rules.
std::unique_ptr<ModelRules> RulesOf(const v1::JobSpec& spec);

// Gives a job its default type if it names none, and refuses a type that is unknown or is for the
// other kind of data, and any key of `model` that the type does not take.
absl::Status ResolveModelType(v1::JobSpec& spec);

}  // namespace muster
