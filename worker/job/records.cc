#include "worker/job/records.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/wire/messages.h"

namespace muster {

namespace {

template <typename Message>
void SetAccuracy(const Accuracy& accuracy, Message& message) {
  message.set_mape(accuracy.mape);
  message.set_mase(accuracy.mase);
  message.set_nd(accuracy.nd);
  message.set_mean_wql(accuracy.mean_wql);
}

v1::Scores ScalarScores(const Scores& scores) {
  v1::Scores message;
  message.set_num_samples(scores.ledger.count);
  message.set_loss(scores.loss);
  if (scores.accuracy) message.set_accuracy(*scores.accuracy);
  if (scores.f1) message.set_f1(*scores.f1);
  if (scores.auc) message.set_auc(*scores.auc);
  if (scores.mae) message.set_mae(*scores.mae);
  if (scores.rmse) message.set_rmse(*scores.rmse);
  if (scores.r2) message.set_r2(*scores.r2);
  if (scores.top5) message.set_top5(*scores.top5);
  if (scores.perplexity) message.set_perplexity(*scores.perplexity);
  if (scores.iou) message.set_iou(*scores.iou);
  message.mutable_metrics()->insert(scores.metrics.begin(), scores.metrics.end());
  if (!scores.forecast) return message;
  SetAccuracy(scores.forecast->model, message);
  SetAccuracy(scores.forecast->naive, *message.mutable_naive());
  SetAccuracy(scores.forecast->seasonal_naive, *message.mutable_seasonal_naive());
  message.set_points(scores.forecast->points);
  if (scores.forecast->coverage) message.set_coverage(*scores.forecast->coverage);
  message.set_mape_left_out(scores.forecast->mape_left_out);
  message.set_mase_left_out(scores.forecast->mase_left_out);
  return message;
}

}  // namespace

v1::Scores ToMessage(const Scores& scores, const v1::Feature& target) {
  v1::Scores message = ScalarScores(scores);
  if (scores.confusion.empty()) return message;
  const auto classes = target.categories_size();
  *message.mutable_classes() = target.categories();
  for (auto row = scores.confusion.begin(); row != scores.confusion.end(); row += classes) {
    message.add_confusion()->mutable_values()->Assign(row, row + classes);
  }
  return message;
}

v1::PassRun ToMessage(const PassRun& run) {
  v1::PassRun message;
  *message.mutable_ledger() = ToMessage(run.ledger);
  message.set_passes(run.passes);
  return message;
}

v1::EpochRecord ToMessage(const EpochRecord& record) {
  v1::EpochRecord message;
  v1::EpochStats& stats = *message.mutable_stats();
  stats.set_epoch(record.epoch);
  stats.set_num_samples(record.sums.samples);
  stats.set_batch_count(record.sums.batches);
  stats.set_train_loss(record.train_loss());
  stats.set_last_train_loss(record.sums.last_loss);
  stats.set_lr(record.sums.lr);
  stats.set_workers(record.workers);
  stats.set_seconds(record.sums.seconds);
  if (record.validation) {
    stats.set_val_loss(record.validation->loss);
    *stats.mutable_validation() = ScalarScores(*record.validation);
    *message.mutable_validation() = ToMessage(record.validation->ledger);
  }
  for (const PassRun& run : record.sums.passes) *message.add_passes() = ToMessage(run);
  if (record.final_pass) *message.mutable_final_pass() = ToMessage(*record.final_pass);
  if (record.open_pass) *message.mutable_open_pass() = ToMessage(*record.open_pass);
  return message;
}

void SetImportances(const Importances& importances, v1::Finished& finished) {
  constexpr size_t kMostShown = 1000;
  std::vector<std::pair<std::string, Importance>> sorted(importances.begin(), importances.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& each) { return each.second.increase; });
  sorted.resize(std::min(sorted.size(), kMostShown));
  for (const auto& [column, measured] : sorted) {
    v1::Importance& importance = *finished.add_importances();
    importance.set_column(column);
    importance.set_loss_increase(measured.increase);
    importance.set_error(std::sqrt(measured.variance));
  }
}

}  // namespace muster
