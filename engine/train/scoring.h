#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "core/data/schema.h"
#include "core/order/ledger.h"
#include "engine/api/scores.h"
#include "engine/train/auc.h"
#include "engine/train/inference.h"

namespace muster {

// The Validator for the rows of a table, which computes classification and regression metrics.
class Scorer : public Validator {
 public:
  // One column of a numeric target. `scale` turns a scaled error into the data's units.
  struct Column {
    int width = 1;
    double scale = 1;
  };

  struct Options {
    Loss loss = Loss::kMse;  // With kModel, the engine's outputs are not scored.
    int outputs = 1;         // For one row.
    float smoothing = 0;
    std::vector<Column> columns = {Column()};
  };

  // Scores that an engine adds up by itself while it predicts.
  class Extra {
   public:
    struct LossSums {
      double loss = 0;
      double weight = 0;
    };

    virtual ~Extra() = default;
    virtual void Begin() = 0;
    // Returns the sums since the last call, if the engine computes the loss.
    virtual std::optional<LossSums> TakeLoss() = 0;
    // Adds the whole group's to `scores`.
    virtual absl::Status Finish(Collective& group, Scores& scores) = 0;
  };

  static std::vector<Column> ColumnsOf(const Schema& schema);

  explicit Scorer(Options options, Inference inference = Inference(),
                  std::shared_ptr<Extra> extra = nullptr)
      : options_(std::move(options)), inference_(std::move(inference)), extra_(std::move(extra)) {}

  absl::StatusOr<Scores> Score(Engine& engine, Samples& samples, Collective& group,
                               const std::stop_token& stop) override;

 private:
  absl::Status AddBatch(const Batch& batch, std::span<const float> outputs);
  // Each of these adds one row, and returns its loss.
  double AddClass(std::span<const float> logits, int label, double weight);
  double AddLabels(std::span<const float> logits, const float* targets, double weight);
  double AddNumbers(const float* outputs, const float* targets, double weight);
  void SummarizeClasses(Scores& scores) const;
  void SummarizeNumbers(Scores& scores) const;
  // Returns the number of classes in the confusion matrix, or 0 if none is kept.
  size_t ConfusionMatrixSide() const;

  Options options_;
  std::vector<double> sums_;
  std::vector<double> probabilities_;
  AreaUnderCurve auc_;
  Inference inference_;
  std::shared_ptr<Extra> extra_;
};

}  // namespace muster
