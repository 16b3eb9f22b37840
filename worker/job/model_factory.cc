#include "worker/job/model_factory.h"

#include <algorithm>
#include <utility>

#include "core/wire/messages.h"
#include "core/wire/series.h"
#include "engine/models/mlp/mlp_model.h"
#include "engine/models/recurrent/recurrent_model.h"
#include "engine/models/user/user_model.h"
#include "worker/job/job_config.h"

namespace muster {
namespace {

using TableModelOr = absl::StatusOr<std::unique_ptr<TableModel>>;
using ForecastModelOr = absl::StatusOr<std::unique_ptr<ForecastModel>>;

absl::Status ChooseLoss(const v1::TrainSpec& train, Loss& loss) {
  return Choose(train.loss(),
                {{"cross_entropy", Loss::kCrossEntropy},
                 {"mse", Loss::kMse},
                 {"mae", Loss::kMae},
                 {"huber", Loss::kHuber},
                 {"model", Loss::kModel}},
                loss);
}

TableModelOr MakeMlp(const v1::JobPlan& plan, const FetchBlob& /*fetch*/) {
  const v1::ModelSpec& spec = plan.spec().model();
  Schema schema = FromMessage(plan.schema());
  MlpConfig config{.inputs = schema.Shape(),
                   .hidden = {spec.hidden().begin(), spec.hidden().end()},
                   .outputs = schema.outputs(),
                   .dropout = static_cast<float>(spec.dropout())};
  if (spec.has_activation()) {
    MUSTER_RETURN_IF_ERROR(Choose(spec.activation(),
                                  {{"relu", Activation::kRelu},
                                   {"gelu", Activation::kGelu},
                                   {"tanh", Activation::kTanh},
                                   {"sigmoid", Activation::kSigmoid}},
                                  config.activation));
  }
  MUSTER_RETURN_IF_ERROR(ChooseLoss(plan.spec().train(), config.loss));
  return std::make_unique<MlpModel>(std::move(config), std::move(schema));
}

TableModelOr MakeUserModel(const v1::JobPlan& plan, const FetchBlob& fetch) {
  const v1::ModelSpec& spec = plan.spec().model();
  UserConfig config{.schema = FromMessage(plan.schema()),
                    .batch_size = plan.spec().train().batch_size(),
                    .named_io = plan.schema().named_io()};
  if (spec.has_output()) config.output = spec.output();
  for (const v1::ModelInput& input : spec.inputs()) {
    config.shapes.emplace_back(input.shape().begin(), input.shape().end());
    config.arguments.push_back(input.argument());
    config.pads.push_back(input.pad());
  }
  MUSTER_RETURN_IF_ERROR(ChooseLoss(plan.spec().train(), config.loss));
  const auto file = [&fetch](const std::string& digest) -> UserModel::FetchFile {
    return [fetch, digest] { return fetch(digest); };
  };
  return std::make_unique<UserModel>(std::move(config), file(spec.program()),
                                     spec.has_eval_program() ? file(spec.eval_program()) : nullptr);
}

ForecastModelOr MakeRecurrent(const v1::JobPlan& plan) {
  const v1::ModelSpec& spec = plan.spec().model();
  WindowSpec windows = WindowSpecOf(plan.spec(), plan.schema());
  RecurrentConfig config = RecurrentConfigFor(windows);
  config.hidden = spec.hidden(0);
  config.layers = spec.layers();
  config.dropout = static_cast<float>(spec.dropout());
  config.paths = std::max(1, spec.paths());
  MUSTER_RETURN_IF_ERROR(Choose(
      spec.cell(), {{"rnn", Cell::kRnn}, {"lstm", Cell::kLstm}, {"gru", Cell::kGru}}, config.cell));
  MUSTER_RETURN_IF_ERROR(
      Choose(spec.has_distribution() ? spec.distribution() : plan.spec().train().loss(),
             {{"mse", Head::kMse},
              {"mae", Head::kMae},
              {"huber", Head::kHuber},
              {"normal", Head::kNormal},
              {"student_t", Head::kStudentT},
              {"negative_binomial", Head::kNegativeBinomial}},
             config.head));
  return std::make_unique<RecurrentModel>(std::move(config), std::move(windows));
}

}  // namespace

TableModelOr MakeTableModel(const v1::JobPlan& plan, const FetchBlob& fetch) {
  TableModelOr (*make)(const v1::JobPlan&, const FetchBlob&) = nullptr;
  MUSTER_RETURN_IF_ERROR(Choose(plan.spec().model().type(),
                                {{"linear", MakeMlp}, {"mlp", MakeMlp}, {"torch", MakeUserModel}},
                                make));
  return make(plan, fetch);
}

ForecastModelOr MakeForecastModel(const v1::JobPlan& plan) {
  ForecastModelOr (*make)(const v1::JobPlan&) = nullptr;
  MUSTER_RETURN_IF_ERROR(Choose(plan.spec().model().type(),
                                {{"rnn", MakeRecurrent}, {"deepar", MakeRecurrent}}, make));
  return make(plan);
}

std::vector<DeviceCheckModel> ModelsForDeviceCheck() {
  return {MlpModel::ForDeviceCheck(), RecurrentModel::ForDeviceCheck()};
}

}  // namespace muster
