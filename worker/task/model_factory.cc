#include "worker/task/model_factory.h"

#include <algorithm>
#include <utility>

#include "core/wire/messages.h"
#include "core/wire/search.h"
#include "core/wire/series.h"
#include "engine/ensembles/forecast_ensemble.h"
#include "engine/ensembles/local_model.h"
#include "engine/models/direct/direct_model.h"
#include "engine/models/mlp/mlp_model.h"
#include "engine/models/mlp/tabular.h"
#include "engine/models/recurrent/recurrent_model.h"
#include "engine/models/user/user_model.h"
#include "engine/tables/ensemble.h"
#include "worker/task/job_config.h"

namespace muster {
namespace {

using TableModelOr = absl::StatusOr<std::unique_ptr<TableModel>>;
using ForecastModelOr = absl::StatusOr<std::unique_ptr<ForecastModel>>;

// For a user's own loss, this is the one whose scores would suit the target.
absl::Status ChooseLoss(const v1::JobPlan& plan, Loss& loss) {
  const v1::TrainSpec& train = plan.spec().train();
  if (HasOwnLoss(train)) {
    const std::string& task = plan.spec().data().task();
    const auto& targets = plan.schema().targets();
    const bool labels = !targets.empty() && targets[0].dtype() == "float32";
    loss = task == "regression" ? Loss::kMse : Loss::kModel;
    if (task == "classification") loss = labels ? Loss::kBce : Loss::kCrossEntropy;
    if (TargetColumns(plan.spec().data()).empty()) loss = Loss::kModel;
    return absl::OkStatus();
  }
  return Choose(train.loss(),
                {{"cross_entropy", Loss::kCrossEntropy},
                 {"mse", Loss::kMse},
                 {"mae", Loss::kMae},
                 {"huber", Loss::kHuber},
                 {"bce", Loss::kBce}},
                loss);
}

absl::StatusOr<std::unique_ptr<MlpModel>> MakeNetwork(const v1::JobPlan& plan,
                                                      const v1::ModelSpec& spec) {
  Schema schema = FromMessage(plan.schema());
  MlpConfig config{.inputs = schema.Shape(),
                   .hidden = {spec.hidden().begin(), spec.hidden().end()},
                   .outputs = schema.outputs(),
                   .dropout = static_cast<float>(spec.dropout()),
                   .smoothing = static_cast<float>(plan.spec().train().label_smoothing())};
  if (spec.has_activation()) {
    MUSTER_RETURN_IF_ERROR(Choose(spec.activation(),
                                  {{"relu", Activation::kRelu},
                                   {"gelu", Activation::kGelu},
                                   {"tanh", Activation::kTanh},
                                   {"sigmoid", Activation::kSigmoid},
                                   {"silu", Activation::kSilu},
                                   {"selu", Activation::kSelu}},
                                  config.activation));
  }
  if (spec.type() == "tabular") {
    config.tabular = TabularPartsFor(schema, spec.frequencies(), spec.bins(),
                                     static_cast<float>(spec.frequency_scale()));
  }
  MUSTER_RETURN_IF_ERROR(ChooseLoss(plan, config.loss));
  return std::make_unique<MlpModel>(std::move(config), std::move(schema));
}

TableModelOr MakeMlp(const v1::JobPlan& plan, const FetchBlob& /*fetch*/) {
  return MakeNetwork(plan, plan.spec().model());
}

TableModelOr MakeEnsemble(const v1::JobPlan& plan, const FetchBlob& /*fetch*/) {
  std::vector<std::unique_ptr<TableNetwork>> members;
  std::vector<double> weights;
  for (const v1::EnsembleMember& member : plan.spec().model().members()) {
    MUSTER_ASSIGN_OR_RETURN(members.emplace_back(), MakeNetwork(plan, member.model()));
    weights.push_back(member.weight());
  }
  return std::make_unique<EnsembleModel>(std::move(members), std::move(weights));
}

absl::Status TakeFunctions(const v1::JobSpec& spec, const FetchBlob& fetch, UserConfig& config) {
  v1::Functions functions;
  if (spec.model().has_functions()) {
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes, fetch(spec.model().functions()));
    if (!functions.ParseFromString(bytes)) return Invalid("model.functions: the file is damaged");
  }
  const auto find = [&](const std::string& name) -> absl::StatusOr<FunctionFile> {
    const auto found =
        std::ranges::find(functions.functions(), name, &v1::Functions::Function::name);
    if (found == functions.functions().end())
      return Invalid("train.loss: only the Python client can give a function as ", name);
    return FunctionFile{name, found->program(), {found->outputs().begin(), found->outputs().end()}};
  };
  if (spec.train().loss() == "function") {
    MUSTER_ASSIGN_OR_RETURN(config.loss_function, find("loss"));
  }
  for (const std::string& name : spec.train().metrics()) {
    MUSTER_ASSIGN_OR_RETURN(config.metrics.emplace_back(), find(name));
  }
  return absl::OkStatus();
}

absl::Status ConfigureObjective(const v1::JobPlan& plan, const FetchBlob& fetch,
                                UserConfig& config) {
  const v1::TrainSpec& train = plan.spec().train();
  const v1::DataSpec& data = plan.spec().data();
  config.returns_loss = train.loss() == "model";
  config.smoothing = static_cast<float>(train.label_smoothing());
  if (train.has_ignore_index()) config.ignore_index = train.ignore_index();
  config.weighted = data.has_weight() || !data.class_weights().empty();
  config.predicts = plan.kind() == v1::JOB_KIND_PREDICT;
  if (config.predicts && plan.schema().raw_output()) config.raw_output = plan.schema().output();
  if (const std::vector<Feature>& targets = config.schema.targets; !targets.empty()) {
    const v1::ModelInput given = data.targets_size() == 1 ? data.targets(0) : v1::ModelInput();
    config.target_shape = {given.shape().begin(), given.shape().end()};
    if (given.shape().empty())
      config.target_shape = {targets.front().ragged() ? -1 : config.schema.Shape().targets};
    if (given.has_pad()) config.target_pad = given.pad();
  }
  MUSTER_RETURN_IF_ERROR(TakeFunctions(plan.spec(), fetch, config));
  return ChooseLoss(plan, config.loss);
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
  MUSTER_RETURN_IF_ERROR(ConfigureObjective(plan, fetch, config));
  const auto file = [&fetch](const std::string& digest) -> UserModel::FetchFile {
    return [fetch, digest] { return fetch(digest); };
  };
  return std::make_unique<UserModel>(std::move(config), file(spec.program()),
                                     spec.has_eval_program() ? file(spec.eval_program()) : nullptr);
}

ForecastModelOr MakeRecurrent(const v1::JobPlan& plan, const v1::ModelSpec& spec,
                              WindowSpec windows) {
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

ForecastModelOr MakeDirect(const v1::JobPlan& /*plan*/, const v1::ModelSpec& spec,
                           WindowSpec windows) {
  DirectConfig config = DirectConfigFor(windows);
  config.hidden = spec.hidden(0);
  config.layers = spec.layers();
  config.dropout = static_cast<float>(spec.dropout());
  return std::make_unique<DirectModel>(config, std::move(windows));
}

ForecastModelOr MakeLocal(const v1::ModelSpec& spec, WindowSpec windows) {
  using Rule = LocalModel::Rule;
  Rule rule = Rule::kNaive;
  MUSTER_RETURN_IF_ERROR(Choose(spec.type(),
                                {{"naive", Rule::kNaive},
                                 {"seasonal_naive", Rule::kSeasonalNaive},
                                 {kSmoothingType, Rule::kSmoothing}},
                                rule));
  return std::make_unique<LocalModel>(std::move(windows), rule);
}

ForecastModelOr MakeForecastEnsemble(const v1::JobPlan& plan, const v1::ModelSpec& spec,
                                     WindowSpec windows) {
  std::vector<std::unique_ptr<ForecastModel>> members;
  std::vector<double> weights;
  for (const v1::EnsembleMember& member : spec.members()) {
    MUSTER_ASSIGN_OR_RETURN(members.emplace_back(), MakeForecastModel(plan, member.model()));
    weights.push_back(member.weight());
  }
  return std::make_unique<ForecastEnsemble>(std::move(windows), std::move(members),
                                            std::move(weights), spec.interval_factor());
}

}  // namespace

TableModelOr MakeTableModel(const v1::JobPlan& plan, const FetchBlob& fetch) {
  TableModelOr (*make)(const v1::JobPlan&, const FetchBlob&) = nullptr;
  MUSTER_RETURN_IF_ERROR(Choose(plan.spec().model().type(),
                                {{"linear", MakeMlp},
                                 {"mlp", MakeMlp},
                                 {"tabular", MakeMlp},
                                 {"ensemble", MakeEnsemble},
                                 {"torch", MakeUserModel}},
                                make));
  return make(plan, fetch);
}

ForecastModelOr MakeForecastModel(const v1::JobPlan& plan, const v1::ModelSpec& spec) {
  WindowSpec windows = WindowSpecOf(plan.spec(), spec, plan.schema());
  if (IsLocal(spec)) return MakeLocal(spec, std::move(windows));
  ForecastModelOr (*make)(const v1::JobPlan&, const v1::ModelSpec&, WindowSpec) = nullptr;
  MUSTER_RETURN_IF_ERROR(Choose(spec.type(),
                                {{"rnn", MakeRecurrent},
                                 {"deepar", MakeRecurrent},
                                 {kDirectType, MakeDirect},
                                 {kEnsembleType, MakeForecastEnsemble}},
                                make));
  return make(plan, spec, std::move(windows));
}

std::vector<DeviceCheckModel> ModelsForDeviceCheck() {
  return {MlpModel::ForDeviceCheck(), RecurrentModel::ForDeviceCheck(),
          DirectModel::ForDeviceCheck()};
}

}  // namespace muster
