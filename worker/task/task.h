#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "engine/api/model.h"
#include "engine/train/trainer.h"
#include "muster/v1/worker_service.pb.h"
#include "worker/link/live_samples.h"
#include "worker/link/shared_splits.h"
#include "worker/link/split_reader.h"
#include "worker/task/job_config.h"

namespace muster {

// A job's model and engine, with all that depends on the kind of its samples: rows of a table, or
// windows of series. It owns the model and the engine, and only the member's thread may call it.
class Task {
 public:
  // What a task is made from. The references must outlive the task.
  struct Parts {
    const v1::JobPlan& plan;
    const JobConfig& config;
    const SplitReader& reader;
    SamplesDecorator decorate;       // May be empty.
    SharedSplits* shared = nullptr;  // Only for the trials of a search.

    std::unique_ptr<Samples> Decorated(std::unique_ptr<Samples> samples) const {
      return decorate ? decorate(std::move(samples)) : std::move(samples);
    }
  };

  // One generation's process group, and the token that interrupts work with it.
  struct Peers {
    Collective& group;
    std::stop_token stop;
  };

  // A split that is not trained on. It must not outlive its task.
  class HeldOut {
   public:
    // Receives the next part of this member's predictions.
    using Send = std::function<absl::Status(const v1::Predictions&)>;

    virtual ~HeldOut() = default;

    virtual Samples& samples() = 0;
    // Returns all the scores that the model has, such as a forecaster's backtest. `quick` must be
    // the validator's scores for the current weights.
    virtual absl::StatusOr<Scores> Complete(Scores quick, const Peers& peers) = 0;
    // Adds to `result` any example forecasts and breakdown of the `scores` that Complete returned.
    virtual void Describe(const Scores& /*scores*/, v1::Stage /*stage*/,
                          v1::MemberResult& /*result*/) const {}
    // Predicts this member's share, and returns its ledger.
    virtual absl::StatusOr<Ledger> Predict(const Send& send, const Peers& peers) = 0;
  };

  static absl::StatusOr<std::unique_ptr<Task>> ForTable(Parts parts);
  static absl::StatusOr<std::unique_ptr<Task>> ForSeries(Parts parts);
  static absl::StatusOr<std::unique_ptr<Task>> For(Parts parts) {
    return (parts.plan.schema().has_series() ? ForSeries : ForTable)(std::move(parts));
  }

  virtual ~Task() = default;

  // The plan's schema, with any classes that a user's model has and the data lacks.
  virtual const v1::Schema& schema() const = 0;
  virtual const Model& model() const = 0;
  virtual Engine& engine() = 0;
  virtual Validator& validator() = 0;

  // The samples must not outlive the task.
  virtual absl::StatusOr<std::unique_ptr<Samples>> LoadTraining(const FitConfig& fit) = 0;
  // The loader within the samples that LoadTraining returned, if the source is live. Otherwise
  // null.
  virtual LiveSamples* live() { return nullptr; }
  virtual absl::StatusOr<std::unique_ptr<HeldOut>> LoadHeldOut(const v1::Split& split) = 0;
};

// Predictions are sent once they have this many values.
inline constexpr int kValuesPerPart = 1 << 20;

}  // namespace muster
