#include "worker/job/job_config.h"

#include "core/base/device_names.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"

namespace muster {
namespace {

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

absl::StatusOr<EngineSettings> ConfigureEngine(const v1::JobPlan& plan, const std::string& device,
                                               const AgentOptions& worker) {
  const v1::JobSpec& spec = plan.spec();
  const v1::TrainSpec& train = spec.train();
  EngineSettings engine{
      .precision =
          train.precision() == NameOf(Precision::kBf16) ? Precision::kBf16 : Precision::kFloat32,
      .seed = static_cast<uint64_t>(train.seed()),
      .threads = spec.resources().has_threads() ? spec.resources().threads() : worker.threads,
      .device = IsAccelerator(device) ? worker.accelerator : nullptr};
  if (train.has_micro_batch_size()) engine.micro_batch = train.micro_batch_size();
  MUSTER_RETURN_IF_ERROR(ConfigureOptimizer(train, engine.optimizer));
  engine.optimizer.sparse_embeddings = plan.schema().sparse_embeddings();
  MUSTER_RETURN_IF_ERROR(Choose(
      BackendOf(spec, device),
      {{NameOf(Backend::kFused), Backend::kFused}, {NameOf(Backend::kTorch), Backend::kTorch}},
      engine.backend));
  return engine;
}

}  // namespace

absl::StatusOr<JobConfig> ConfigureJob(const v1::JobPlan& plan, const std::string& device,
                                       const AgentOptions& worker) {
  const v1::JobSpec& spec = plan.spec();
  if (!DeviceServes(worker.device, device)) {
    return absl::FailedPreconditionError("the job asks for " + device +
                                         ", which this worker lacks");
  }
  JobConfig config;
  MUSTER_ASSIGN_OR_RETURN(config.engine, ConfigureEngine(plan, device, worker));
  config.loader_threads = config.engine.threads;
  if (plan.kind() == v1::JOB_KIND_EVALUATE || plan.kind() == v1::JOB_KIND_PREDICT) return config;
  if (plan.kind() != v1::JOB_KIND_TRAIN)
    return absl::UnimplementedError("the job is of a kind that this version lacks");

  const bool shuffle = spec.data().shuffle();
  FitConfig& fit =
      config.fit.emplace(FitConfig{.plan = StepsOf(plan),
                                   .seed = config.engine.seed,
                                   .shuffle = shuffle,
                                   .by_shards = shuffle && plan.train().streamed(),
                                   .reproducible = spec.train().reproducible(),
                                   .skip_nonfinite = spec.train().on_nonfinite() == "skip"});
  // LibTorch's own threads would change the order of its sums.
  if (fit.reproducible && config.engine.backend == Backend::kTorch) config.engine.threads = 1;
  MUSTER_RETURN_IF_ERROR(ConfigureSchedule(spec.train(), fit.schedule));
  if (spec.train().has_early_stopping()) {
    const v1::EarlyStoppingSpec& stopping = spec.train().early_stopping();
    fit.early_stopping = {stopping.patience(), stopping.min_delta()};
  }
  return config;
}

}  // namespace muster
