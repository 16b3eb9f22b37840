#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <google/protobuf/descriptor.h>
#include <nlohmann/json.hpp>

#include "core/wire/json.h"
#include "muster/v1/job.pb.h"

// What the three programs all know of a search: its keys, its folds and the plans of its trials.

namespace muster {

inline constexpr std::string_view kAutoType = "auto";
inline constexpr std::string_view kEnsembleType = "ensemble";
inline constexpr std::string_view kDirectType = "direct";
inline constexpr std::string_view kSmoothingType = "smoothing";
// The types of the members that an ensemble of forecasters has without any trial.
inline constexpr std::array<std::string_view, 3> kLocalTypes = {"naive", "seasonal_naive",
                                                                kSmoothingType};

inline bool IsLocal(const v1::ModelSpec& model) {
  return std::ranges::count(kLocalTypes, model.type()) > 0;
}

inline bool IsAuto(const v1::JobSpec& spec) { return spec.model().type() == kAutoType; }

// The seconds of search.time, or nothing if it is absent or is no duration.
std::optional<double> SecondsOf(const v1::SearchSpec& search);

// A score of the search's metric, negated if higher is better.
inline double Badness(std::string_view mode, double score) {
  return mode == "max" ? -score : score;
}

// Whether the search's model is an ensemble. That of several folds always is.
inline bool MakesEnsemble(const v1::SearchSpec& search) {
  return search.ensemble() || search.folds() > 1;
}

// The type of model that a trial's settings choose. It is empty if they leave that to the job.
std::string TypeOf(const v1::JsonText& settings);

// `value` to three significant digits, which people can read and type.
double Rounded(double value);

// Where a key, such as "train.optimizer.betas.1", is in the JSON of a spec.
Json::json_pointer PointerTo(std::string_view key);

// The field of a spec that holds a key, or null if there is none.
const google::protobuf::FieldDescriptor* FieldOf(std::string_view key);

// Gives each key of the map `settings` its value. A null clears its key.
absl::Status ApplySettings(const Json& settings, v1::JobSpec& spec);

inline int FoldsOf(const v1::JobPlan& plan) { return std::max(1, plan.folds_size()); }

inline const v1::Split& TrainedOf(const v1::JobPlan& plan, int fold) {
  return plan.folds().empty() ? plan.train() : plan.folds(fold).train();
}
inline const v1::Split& HeldOutOf(const v1::JobPlan& plan, int fold) {
  return plan.folds().empty() ? plan.validation() : plan.folds(fold).validation();
}

// The plan of an ordinary job that trains the `model` of `trial`, as its `train` says, on one fold
// of a search.
v1::JobPlan TrialPlan(const v1::JobPlan& search, const v1::JobSpec& trial, int fold);

// A refit has this share of its trial's steps.
inline constexpr double kRefitShare = 0.5;

// The plan of the job that goes on from a trial's weights, on the search's `refit`.
v1::JobPlan RefitPlan(const v1::JobPlan& search, const v1::JobSpec& trial);

}  // namespace muster
