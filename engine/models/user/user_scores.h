#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/models/user/program/user_function.h"
#include "engine/models/user/user_config.h"

namespace muster {

// The scores of a user's model that a Scorer cannot compute from rows of outputs: a user's loss and
// metrics, and those of a target of indexes. The engine adds to it while it predicts. One thread at
// a time may call it. The calls that Scorer::Extra lacks throw as LibTorch's do.
class UserScores : public Scorer::Extra {
 public:
  explicit UserScores(const UserConfig& model);

  // Whether a split is being scored.
  bool active() const { return active_; }

  void AddLoss(double sum, double count);
  // `logits` have the classes second. `weights` has one for each row of `labels`, or is undefined.
  void AddLabels(const at::Tensor& logits, const at::Tensor& labels, int64_t ignore_index,
                 const at::Tensor& weights);
  // Keeps what the metrics take. `pad` fills up the target where another batch's is longer.
  void AddForMetrics(const std::vector<Output>& outputs, const at::Tensor& target, double pad);

  void Begin() override;
  std::optional<LossSums> TakeLoss() override;
  absl::Status Finish(Collective& group, Scores& scores) override;

 private:
  absl::Status SummarizeLabels(Collective& group, Scores& scores);
  absl::Status ComputeMetrics(Collective& group, Scores& scores);

  bool masks_;      // The target is an image.
  bool sequences_;  // It is a list of classes, or is among the inputs.
  bool active_ = false;
  std::optional<LossSums> loss_;

  // Weighted sums over the labels: their number, their cross-entropy, and those in the top five.
  std::array<double, 3> totals_{};
  // For each class, its right predictions, and then for each its labels plus its predictions.
  at::Tensor by_class_;

  std::vector<UserFunction> metrics_;
  std::vector<std::string> kept_names_;  // The outputs that some metric takes.
  std::vector<at::Tensor> kept_;         // For each batch those outputs, and then its target.
  int64_t kept_bytes_ = 0;
  double pad_ = 0;
};

}  // namespace muster
