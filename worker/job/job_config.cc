#include "worker/job/job_config.h"

#include <map>

#include "core/base/device_names.h"
#include "core/wire/messages.h"
#include "engine/forecast/windows.h"

namespace muster {
namespace {

template <typename T>
absl::Status Choose(const std::string& name, const std::map<std::string, T>& choices, T& chosen) {
  const auto found = choices.find(name);
  if (found == choices.end()) {
    return absl::UnimplementedError("the job asks for \"" + name + "\", which this version lacks");
  }
  chosen = found->second;
  return absl::OkStatus();
}

absl::Status ConfigureOptimizer(const v1::TrainSpec& train, OptimizerConfig& optimizer) {
  optimizer.momentum = train.optimizer().momentum();
  optimizer.weight_decay = train.optimizer().weight_decay();
  if (train.has_clip_norm()) optimizer.clip_norm = train.clip_norm();
  return Choose(
      train.optimizer().type(),
      {{"sgd", Optimizer::kSgd}, {"adam", Optimizer::kAdam}, {"adamw", Optimizer::kAdamW}},
      optimizer.type);
}

absl::Status ConfigureSchedule(const v1::TrainSpec& train, ScheduleConfig& schedule) {
  using Type = ScheduleConfig::Type;
  const v1::SchedulerSpec& spec = train.scheduler();
  schedule = {.lr = train.optimizer().lr(),
              .per_step = spec.per() == "step",
              .every = spec.every(),
              .gamma = spec.gamma(),
              .patience = spec.patience(),
              .min_delta = spec.min_delta(),
              .min_lr = spec.min_lr()};
  if (!train.has_scheduler()) return absl::OkStatus();
  return Choose(spec.type(),
                {{"none", Type::kConstant},
                 {"step", Type::kStep},
                 {"cosine", Type::kCosine},
                 {"plateau", Type::kPlateau}},
                schedule.type);
}

absl::Status ChooseLoss(const v1::TrainSpec& train, Loss& loss) {
  return Choose(train.loss(),
                {{"cross_entropy", Loss::kCrossEntropy},
                 {"mse", Loss::kMse},
                 {"mae", Loss::kMae},
                 {"huber", Loss::kHuber},
                 {"model", Loss::kModel}},
                loss);
}

}  // namespace

absl::StatusOr<JobConfig> ConfigureJob(const v1::JobPlan& plan, const std::string& device,
                                       const AgentOptions& worker) {
  const v1::JobSpec& spec = plan.spec();
  const auto seed = static_cast<uint64_t>(spec.train().seed());
  JobConfig config{
      .seed = seed,
      .device = IsAccelerator(device) ? worker.accelerator : nullptr,
      .bf16 = spec.train().precision() == "bf16",
      .threads = spec.resources().has_threads() ? spec.resources().threads() : worker.threads};
  if (spec.train().has_micro_batch_size()) config.micro_batch = spec.train().micro_batch_size();
  if (!DeviceServes(worker.device, device)) {
    return absl::FailedPreconditionError("the job asks for " + device +
                                         ", which this worker lacks");
  }
  MUSTER_RETURN_IF_ERROR(ConfigureOptimizer(spec.train(), config.optimizer));
  config.optimizer.sparse_embeddings = plan.schema().sparse_embeddings();
  MUSTER_RETURN_IF_ERROR(Choose(EngineOf(spec, device),
                                {{"fused", &SupportedKernels().front()}, {"torch", nullptr}},
                                config.kernels));
  if (plan.kind() == v1::JOB_KIND_EVALUATE || plan.kind() == v1::JOB_KIND_PREDICT) return config;
  if (plan.kind() != v1::JOB_KIND_TRAIN)
    return absl::UnimplementedError("the job is of a kind that this version lacks");

  const bool shuffle = spec.data().shuffle();
  FitConfig& fit =
      config.fit.emplace(FitConfig{.plan = StepsOf(plan),
                                   .seed = seed,
                                   .shuffle = shuffle,
                                   .by_shards = shuffle && plan.train().streamed(),
                                   .reproducible = spec.train().reproducible(),
                                   .skip_nonfinite = spec.train().on_nonfinite() == "skip"});
  // LibTorch's own threads would change the order of its sums.
  if (fit.reproducible && config.kernels == nullptr) config.threads = 1;
  MUSTER_RETURN_IF_ERROR(ConfigureSchedule(spec.train(), fit.schedule));
  if (spec.train().has_early_stopping()) {
    const v1::EarlyStoppingSpec& stopping = spec.train().early_stopping();
    fit.early_stopping = {stopping.patience(), stopping.min_delta()};
  }
  return config;
}

absl::StatusOr<MlpConfig> TableModelOf(const v1::JobSpec& spec, const Schema& schema) {
  MlpConfig model{.inputs = schema.Shape(),
                    .hidden = {spec.model().hidden().begin(), spec.model().hidden().end()},
                    .outputs = schema.outputs(),
                    .dropout = static_cast<float>(spec.model().dropout())};
  bool has_hidden_layers = false;
  MUSTER_RETURN_IF_ERROR(
      Choose(spec.model().type(), {{"linear", false}, {"mlp", true}}, has_hidden_layers));
  if (has_hidden_layers) {
    MUSTER_RETURN_IF_ERROR(Choose(spec.model().activation(),
                                  {{"relu", Activation::kRelu},
                                   {"gelu", Activation::kGelu},
                                   {"tanh", Activation::kTanh},
                                   {"sigmoid", Activation::kSigmoid}},
                                  model.activation));
  }
  MUSTER_RETURN_IF_ERROR(ChooseLoss(spec.train(), model.loss));
  return model;
}

absl::StatusOr<UserConfig> UserModelOf(const v1::JobSpec& spec, const Schema& schema) {
  UserConfig model{.schema = schema, .batch_size = spec.train().batch_size()};
  if (spec.model().has_output()) model.output = spec.model().output();
  for (const v1::ModelInput& input : spec.model().inputs()) {
    model.shapes.emplace_back(input.shape().begin(), input.shape().end());
    model.arguments.push_back(input.argument());
  }
  MUSTER_RETURN_IF_ERROR(ChooseLoss(spec.train(), model.loss));
  return model;
}

absl::StatusOr<RecurrentConfig> RecurrentModelOf(const v1::JobSpec& spec,
                                                const WindowSpec& windows) {
  const v1::ModelSpec& given = spec.model();
  RecurrentConfig model = RecurrentConfigFor(windows);
  model.hidden = given.hidden(0);
  model.layers = given.layers();
  model.dropout = static_cast<float>(given.dropout());
  model.paths = std::max(1, given.paths());
  MUSTER_RETURN_IF_ERROR(Choose(
      given.cell(), {{"rnn", Cell::kRnn}, {"lstm", Cell::kLstm}, {"gru", Cell::kGru}}, model.cell));
  MUSTER_RETURN_IF_ERROR(
      Choose(given.has_distribution() ? given.distribution() : spec.train().loss(),
             {{"mse", Head::kMse},
              {"mae", Head::kMae},
              {"huber", Head::kHuber},
              {"normal", Head::kNormal},
              {"student_t", Head::kStudentT},
              {"negative_binomial", Head::kNegativeBinomial}},
             model.head));
  return model;
}

}  // namespace muster
