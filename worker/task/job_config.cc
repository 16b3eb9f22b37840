#include "worker/task/job_config.h"

#include <cmath>

#include "core/base/device_names.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"

namespace muster {
namespace {

ParameterGroup GroupOf(const v1::ParameterGroup& spec) {
  ParameterGroup group{{spec.match().begin(), spec.match().end()}, spec.has_lr()};
  if (spec.has_momentum()) group.momentum = spec.momentum();
  if (spec.betas_size() == 2) {
    group.momentum = spec.betas(0);
    group.beta2 = spec.betas(1);
  }
  if (spec.has_eps()) group.epsilon = spec.eps();
  if (spec.has_weight_decay()) group.weight_decay = spec.weight_decay();
  if (spec.has_nesterov()) group.nesterov = spec.nesterov();
  return group;
}

absl::Status ConfigureOptimizer(const v1::TrainSpec& train, OptimizerConfig& optimizer) {
  optimizer.momentum = train.optimizer().momentum();
  optimizer.weight_decay = train.optimizer().weight_decay();
  if (train.has_clip_norm()) optimizer.clip_norm = train.clip_norm();
  if (train.has_ema()) optimizer.average = train.ema();
  const v1::OptimizerSpec& spec = train.optimizer();
  if (spec.betas_size() == 2) {
    optimizer.beta1 = spec.betas(0);
    optimizer.beta2 = spec.betas(1);
  }
  if (spec.has_eps()) optimizer.epsilon = spec.eps();
  optimizer.nesterov = spec.nesterov();
  for (const v1::ParameterGroup& group : spec.groups()) optimizer.groups.push_back(GroupOf(group));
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
              .min_lr = spec.min_lr(),
              .relative = spec.relative(),
              .warmup = spec.warmup()};
  for (const v1::ParameterGroup& group : train.optimizer().groups())
    schedule.group_lrs.push_back(group.lr());
  if (!train.has_scheduler()) return absl::OkStatus();
  return Choose(spec.type(),
                {{"none", Type::kConstant},
                 {"constant", Type::kConstant},
                 {"linear", Type::kLinear},
                 {"one_cycle", Type::kOneCycle},
                 {"table", Type::kTable},
                 {"step", Type::kStep},
                 {"cosine", Type::kCosine},
                 {"plateau", Type::kPlateau}},
                schedule.type);
}

absl::Status ConfigureExchange(const v1::ExchangeSpec& spec, const StepPlan& plan,
                               ExchangeConfig& exchange) {
  using Type = ExchangeConfig::Type;
  if (spec.type() == "low_rank") {
    // A live source of unknown length counts as this many steps.
    constexpr int64_t kAssumedSteps = 10'000;
    const int64_t steps =
        plan.planned_steps() == StepPlan::kUnknown ? kAssumedSteps : plan.planned_steps();
    const double warmup = spec.warmup();
    exchange.rank = spec.rank();
    exchange.exact_steps = std::llround(warmup * (warmup < 1 ? static_cast<double>(steps) : 1));
  }
  if (!spec.has_type()) return absl::OkStatus();
  return Choose(spec.type(),
                {{"exact", Type::kExact}, {"bf16", Type::kBf16}, {"low_rank", Type::kLowRank}},
                exchange.type);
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
  engine.keeps_frozen = train.has_init_from();
  MUSTER_RETURN_IF_ERROR(ConfigureOptimizer(train, engine.optimizer));
  engine.optimizer.sparse_embeddings = plan.schema().sparse_embeddings();
  MUSTER_RETURN_IF_ERROR(Choose(
      BackendOf(spec, device),
      {{NameOf(Backend::kFused), Backend::kFused}, {NameOf(Backend::kTorch), Backend::kTorch}},
      engine.backend));
  return engine;
}

}  // namespace

absl::Status SetTableOfRates(std::string_view bytes, ScheduleConfig& schedule) {
  const size_t tick_bytes = 2 * sizeof(double) * (1 + schedule.group_lrs.size());
  if (bytes.empty() || bytes.size() % tick_bytes != 0)
    return Invalid("train.scheduler: its table of rates does not fit the optimizer's groups");
  std::vector<double> table(bytes.size() / sizeof(double));
  bytes.copy(reinterpret_cast<char*>(table.data()), bytes.size());
  schedule.table = std::make_shared<const std::vector<double>>(std::move(table));
  return absl::OkStatus();
}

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
  MUSTER_RETURN_IF_ERROR(ConfigureExchange(spec.train().exchange(), fit.plan, fit.exchange));
  fit.exchange.threads = config.engine.threads;
  fit.averages = spec.train().has_ema();
  if (spec.train().has_keep_best())
    fit.keep_best = {spec.train().keep_best(), spec.train().keep_best_mode() == "max"};
  if (spec.train().has_early_stopping()) {
    const v1::EarlyStoppingSpec& stopping = spec.train().early_stopping();
    fit.early_stopping = {stopping.patience(), stopping.min_delta()};
  }
  return config;
}

}  // namespace muster
