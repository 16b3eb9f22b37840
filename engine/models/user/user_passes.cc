#include "engine/models/user/user_passes.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "c10/core/GradMode.h"
#include "core/base/wording.h"
#include "engine/api/time_account.h"
#include "engine/api/torch_guard.h"
#include "engine/models/user/program/autocast.h"
#include "engine/torch/torch_step.h"

namespace muster {
namespace {

std::span<const float> WeightsOf(const Batch& batch, Range rows) {
  return std::span(batch.weights).subspan(rows.begin, rows.size());
}

bool LacksGraph(const std::vector<Output>& outputs) {
  return std::ranges::none_of(outputs,
                              [](const Output& each) { return each.tensor.requires_grad(); });
}

}  // namespace

UserPasses::UserPasses(const UserConfig& model, std::unique_ptr<Program> program, at::Device device)
    : model_(model),
      program_(std::move(program)),
      device_(device),
      inputs_(model, program_->arguments(), device) {
  if (model.loss_function) loss_.emplace(*model.loss_function, device);
}

void UserPasses::WithInputsInError(int64_t rows, const std::function<void()>& pass) {
  const absl::Status status = GuardTorch([&] {
    pass();
    program_->StoreBuffers();
    return absl::OkStatus();
  });
  if (status.ok()) return;
  Refuse("the model fails on ", Count(rows, "sample"), " of ", inputs_.Describe(), ": ",
         status.message());
}

std::optional<Output> UserPasses::UsersLoss(const std::vector<Output>& outputs, const Batch& batch,
                                            Range rows) {
  if (loss_) return loss_->Call(outputs, inputs_.TargetAsGiven(batch, rows));
  if (model_.returns_loss) return OutputNamed(outputs, found_.loss_name);
  return std::nullopt;
}

LossSum UserPasses::LossOf(const std::vector<Output>& outputs, const Batch& batch, Range rows) {
  if (const std::optional<Output> own = UsersLoss(outputs, batch, rows))
    return OwnLoss(*own, found_.combining, WeightsOf(batch, rows));
  return BuiltInLoss(model_, found_.reading, outputs, inputs_.Target(batch, rows),
                     WeightsOf(batch, rows));
}

std::vector<Output> UserPasses::RunWithGraph(const Batch& batch, Range rows) {
  std::vector<Output> outputs = program_->Run(inputs_.Arguments(batch, rows));
  const bool classifies = model_.loss == Loss::kCrossEntropy || model_.loss == Loss::kBce;
  if (!model_.named_io || !classifies || !LacksGraph(outputs)) return outputs;
  std::vector<at::Tensor> tracked = inputs_.Arguments(batch, rows);
  for (at::Tensor& values : tracked) {
    if (values.defined() && values.is_floating_point()) values = values.requires_grad_().clone();
  }
  return program_->Run(tracked);
}

void UserPasses::Probe(const Batch& batch, const OutputReading& fallback) {
  const Range rows = {0, batch.rows()};
  WithInputsInError(rows.size(), [&] {
    const std::vector<Output> outputs = RunWithGraph(batch, rows);
    found_ = {};
    std::optional<Output> applied;
    if (loss_) applied = UsersLoss(outputs, batch, rows);
    const Output* loss = applied ? &*applied : nullptr;
    if (model_.returns_loss) loss = &ChooseLossOutput(model_, outputs, rows.size());
    found_.reading = ReadOutputs(model_, outputs, inputs_.Target(batch, rows), loss);
    found_.reading.probabilities |= fallback.probabilities && LacksGraph(outputs);
    if (loss == nullptr) return;
    found_.loss_name = loss->name;
    found_.loss_by_row = loss->tensor.numel() == rows.size() && !loss->reduction;
    found_.combining = found_.loss_by_row ? Combining::kMean : CombiningOf(*loss, rows.size());
    if (loss->reduction && loss->reduction->labels.defined())
      found_.ignore_index = loss->reduction->ignore_index;
  });
  inputs_.ForgetLabels();  // What was found may add classes, or order them anew.
}

LossSum UserPasses::Train(const Batch& batch, Range rows, bool bf16) {
  LossSum loss;
  WithInputsInError(rows.size(), [&] {
    TimeAccount::Spend(Activity::kForward);
    std::optional<Autocast> autocast;
    if (bf16) autocast.emplace(device_.type(), true, at::kBFloat16);
    std::vector<Output> outputs = program_->Run(inputs_.Arguments(batch, rows));
    autocast.reset();
    loss = LossOf(outputs, batch, rows);
    outputs.clear();
    TimeAccount::Spend(Activity::kBackward);
    if (!loss.sum.defined() || !loss.sum.requires_grad()) return;
    loss.sum.backward();
    loss.sum = loss.sum.detach();
  });
  return loss;
}

LossSum UserPasses::Measure(const Batch& batch, Range rows) {
  LossSum loss;
  WithInputsInError(rows.size(), [&] {
    const c10::NoGradGuard no_grad;
    loss = LossOf(program_->Run(inputs_.Arguments(batch, rows)), batch, rows);
  });
  return loss;
}

void UserPasses::Score(const std::vector<Output>& outputs, const Batch& batch, Range rows,
                       UserScores& scores) {
  const std::span<const float> weights = WeightsOf(batch, rows);
  const OutputReading& reading = found_.reading;
  const std::optional<Output> own = UsersLoss(outputs, batch, rows);
  std::optional<LossSum> loss;
  if (own) loss = OwnLoss(*own, found_.combining, weights);
  if (!own && model_.indexes()) loss = LossOf(outputs, batch, rows);
  // The labels take the most memory. If the device lacks that, no score has had these rows yet.
  if (reading.form == Loss::kModel && own && own->reduction && own->reduction->labels.defined()) {
    const Reduction& taken = *own->reduction;
    if (taken.values.dim() > 1)
      scores.AddLabels(taken.values, taken.labels, taken.ignore_index, {});
  } else if (reading.soft_labels) {
    scores.AddLabels(OutputByClass(reading, outputs), inputs_.Target(batch, rows).argmax(1),
                     /*ignore_index=*/-1, {});
    // A user's loss may shift a sequence's labels, but hardly a mask's.
  } else if (reading.class_axis > 0 && (!own || model_.target_shape.size() > 1)) {
    scores.AddLabels(OutputByClass(reading, outputs), inputs_.Target(batch, rows),
                     model_.ignore_index,
                     model_.weighted ? Borrow(weights.data(), {rows.size()}) : at::Tensor());
  }
  if (loss) scores.AddLoss(loss->sum.defined() ? loss->sum.item<double>() : 0, loss->count);
  if (!model_.metrics.empty())
    scores.AddForMetrics(outputs, inputs_.TargetAsGiven(batch, rows), model_.padding());
}

at::Tensor UserPasses::RawPrediction(const std::vector<Output>& outputs, int64_t rows) const {
  const std::string asked = model_.raw_output.value_or("");
  const at::Tensor& output =
      OutputNamed(outputs, asked.empty() ? found_.reading.name.value_or("") : asked).tensor;
  if (output.dim() > 0 && output.size(0) == rows) return output.to(at::kFloat);
  // squeeze() drops the dimension of a batch of one.
  if (rows == 1) return output.unsqueeze(0).to(at::kFloat);
  Refuse("the output has the shape [", absl::StrJoin(output.sizes(), ", "),
         "], and so no row for each sample");
}

at::Tensor UserPasses::Predict(const Batch& batch, Range rows, UserScores& scores) {
  at::Tensor predictions;
  WithInputsInError(rows.size(), [&] {
    const c10::NoGradGuard no_grad;
    const std::vector<Output> outputs = program_->Run(inputs_.Arguments(batch, rows));
    if (model_.raw_output) {
      predictions = RawPrediction(outputs, rows.size());
    } else if (found_.reading.form != Loss::kModel) {
      predictions = OutputByRow(model_, found_.reading, outputs, rows.size());
    }
    if (scores.active()) Score(outputs, batch, rows, scores);
  });
  return predictions;
}

at::Tensor UserPasses::PredictGiven(const Batch& batch, float value) {
  const std::optional<size_t> target = inputs_.target_argument();
  if (!target) return {};
  at::Tensor predictions;
  WithInputsInError(batch.rows(), [&] {
    const c10::NoGradGuard no_grad;
    std::vector<at::Tensor> arguments = inputs_.Arguments(batch, {0, batch.rows()});
    arguments[*target].fill_(value);
    predictions = RawPrediction(program_->Run(arguments), batch.rows());
  });
  return predictions;
}

at::Tensor UserPasses::ValuesByRow(const Batch& batch, Range rows) {
  at::Tensor values;
  WithInputsInError(rows.size(), [&] {
    const c10::NoGradGuard no_grad;
    const std::vector<Output> outputs = program_->Run(inputs_.Arguments(batch, rows));
    if (const std::optional<Output> own = UsersLoss(outputs, batch, rows);
        own && found_.loss_by_row) {
      values = own->tensor.clone();
    } else if (found_.reading.name) {
      values = OutputNamed(outputs, *found_.reading.name).tensor.clone();
    }
  });
  return values;
}

}  // namespace muster
