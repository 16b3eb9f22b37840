#include "coordinator/spec/optimizer_rules.h"

#include <algorithm>
#include <cmath>

namespace muster {
namespace {

constexpr int64_t kMaxTicks = int64_t{1} << 50;
constexpr int kMaxGroups = 1024;

// Checks the keys that the optimizer and its groups share.
template <typename Settings>
void CheckSettings(const std::string& key, const Settings& settings,
                   const v1::OptimizerSpec& optimizer, Rules& rules) {
  const bool sgd = optimizer.type() == "sgd";
  rules.NotNegative(key + ".lr", settings.lr());
  rules.NotNegative(key + ".weight_decay", settings.weight_decay());
  rules.OnlyFor(key + ".momentum", settings.has_momentum(), sgd, "type: sgd");
  rules.BelowOne(key + ".momentum", settings.momentum());
  rules.OnlyFor(key + ".nesterov", settings.has_nesterov(), sgd, "type: sgd");
  const double momentum = settings.has_momentum() ? settings.momentum() : optimizer.momentum();
  rules.Require(!settings.nesterov() || momentum > 0, key + ".nesterov", "needs a momentum");
  rules.OnlyFor(key + ".betas", !settings.betas().empty(), !sgd, "type: adam or adamw");
  rules.Require(settings.betas().empty() || settings.betas_size() == 2, key + ".betas",
                "needs two numbers, as in [0.9, 0.999]");
  for (const double beta : settings.betas()) rules.BelowOne(key + ".betas", beta);
  rules.OnlyFor(key + ".eps", settings.has_eps(), !sgd, "type: adam or adamw");
  if (settings.has_eps()) rules.Positive(key + ".eps", settings.eps());
}

void CheckWarmup(std::string_view key, double warmup, Rules& rules) {
  rules.Require(warmup >= 0 && warmup < kMaxTicks && (warmup < 1 || warmup == std::floor(warmup)),
                key, "must be a number of steps, or a share of them below 1, not ", warmup);
}

// The keys of the types that cut the rate from time to time.
void ResolveCuts(v1::SchedulerSpec& scheduler, Rules& rules) {
  const bool step = scheduler.type() == "step";
  const bool plateau = scheduler.type() == "plateau";
  rules.OnlyFor("train.scheduler.every", scheduler.has_every(), step, "type: step");
  rules.OnlyFor("train.scheduler.gamma", scheduler.has_gamma(), step || plateau,
                "type: step or plateau");
  rules.OnlyFor("train.scheduler.patience", scheduler.has_patience(), plateau, "type: plateau");
  rules.OnlyFor("train.scheduler.min_delta", scheduler.has_min_delta(), plateau, "type: plateau");
  rules.OnlyFor("train.scheduler.relative", scheduler.has_relative(), plateau, "type: plateau");
  if (step) {
    if (!scheduler.has_every()) scheduler.set_every(1);
    rules.Between("train.scheduler.every", scheduler.every(), 1, kMaxTicks);
  }
  if (step || plateau) {
    if (!scheduler.has_gamma()) scheduler.set_gamma(0.5);
    rules.Require(scheduler.gamma() > 0 && scheduler.gamma() <= 1, "train.scheduler.gamma",
                  "must be above 0 and at most 1, not ", scheduler.gamma());
  }
  if (plateau) {
    if (!scheduler.has_patience()) scheduler.set_patience(10);
    rules.Between("train.scheduler.patience", scheduler.patience(), 0, kMaxTicks);
    if (!scheduler.has_min_delta()) scheduler.set_min_delta(0);
    rules.NotNegative("train.scheduler.min_delta", scheduler.min_delta());
  }
}

}  // namespace

void ResolveOptimizer(v1::OptimizerSpec& optimizer, Rules& rules) {
  if (!optimizer.has_type()) optimizer.set_type("adam");
  rules.OneOf("train.optimizer.type", optimizer.type(), {"sgd", "adam", "adamw"});
  if (!optimizer.has_lr()) optimizer.set_lr(0.001);
  if (optimizer.type() == "sgd" && !optimizer.has_momentum()) optimizer.set_momentum(0);
  if (!optimizer.has_weight_decay()) {
    optimizer.set_weight_decay(optimizer.type() == "adamw" ? 0.01 : 0);
  }
  CheckSettings("train.optimizer", optimizer, optimizer, rules);
  rules.Require(optimizer.groups_size() <= kMaxGroups, "train.optimizer.groups", "has over ",
                kMaxGroups, " groups");
  for (const v1::ParameterGroup& group : optimizer.groups()) {
    rules.Require(!group.match().empty(), "train.optimizer.groups",
                  R"(each needs "match": a pattern for its parameters' names, such as "*.bias")");
    CheckSettings("train.optimizer.groups", group, optimizer, rules);
  }
}

void ResolveScheduler(v1::SchedulerSpec& scheduler, double lr, Rules& rules) {
  if (!scheduler.has_type() && scheduler.has_warmup()) scheduler.set_type("constant");
  rules.Require(scheduler.has_type(), "train.scheduler.type",
                "is required: constant, step, linear, cosine, one_cycle or plateau");
  const std::string& type = scheduler.type();
  // Only a client makes a table, and says with it how many ticks that has.
  if (type != "table" || !scheduler.has_ticks()) {
    rules.OneOf("train.scheduler.type", type,
                {"constant", "step", "linear", "cosine", "one_cycle", "plateau", "none"});
  }
  if (type == "none") {
    v1::SchedulerSpec bare;
    bare.set_type("none");
    rules.Require(scheduler.ByteSizeLong() == bare.ByteSizeLong(), "train.scheduler",
                  "of type none takes no other key");
    return;
  }
  if (type == "one_cycle" && !scheduler.has_warmup()) scheduler.set_warmup(0.3);
  CheckWarmup("train.scheduler.warmup", scheduler.warmup(), rules);
  if (!scheduler.has_per()) {
    const bool smooth = type == "linear" || (SpansTheJob(scheduler) && scheduler.has_warmup());
    scheduler.set_per(smooth ? "step" : "epoch");
  }
  rules.OneOf("train.scheduler.per", scheduler.per(), {"epoch", "step"});
  rules.Require(type != "one_cycle" || scheduler.per() == "step", "train.scheduler.per",
                "one_cycle goes by steps; remove it");
  ResolveCuts(scheduler, rules);
  const bool falls = type != "constant" && type != "one_cycle" && type != "table";
  rules.OnlyFor("train.scheduler.min_lr", scheduler.has_min_lr(), falls,
                "type: step, linear, cosine or plateau");
  if (falls && !scheduler.has_min_lr()) scheduler.set_min_lr(0);
  rules.Require(scheduler.min_lr() >= 0 && scheduler.min_lr() <= lr, "train.scheduler.min_lr",
                "must be between 0 and the optimizer's lr of ", lr, ", not ", scheduler.min_lr());
}

void ResolveExchange(v1::JobSpec& spec, Rules& rules) {
  constexpr int kMaxRank = 64;
  if (!spec.train().has_exchange()) return;
  v1::ExchangeSpec& exchange = *spec.mutable_train()->mutable_exchange();
  rules.Require(exchange.has_type(), "train.exchange.type", "is required: exact, bf16 or low_rank");
  rules.OneOf("train.exchange.type", exchange.type(), {"exact", "bf16", "low_rank"});
  const bool low_rank = exchange.type() == "low_rank";
  rules.OnlyFor("train.exchange.rank", exchange.has_rank(), low_rank, "type: low_rank");
  rules.OnlyFor("train.exchange.warmup", exchange.has_warmup(), low_rank, "type: low_rank");
  const bool searched = std::ranges::any_of(spec.search().ranges(), [](const auto& range) {
    return range.key().starts_with("train.exchange");
  });
  rules.Require(!searched && (!spec.has_search() || exchange.type() == "exact"), "train.exchange",
                "each trial of a search has one worker, and exchanges nothing; remove it");
  if (exchange.type() == "exact") return;
  rules.Require(!spec.train().reproducible(), "train.exchange", exchange.type(),
                " makes the result depend on the workers, which train.reproducible rules out; "
                "remove one of the two");
  if (!low_rank) return;
  if (!exchange.has_rank()) exchange.set_rank(4);
  rules.Between("train.exchange.rank", exchange.rank(), 1, kMaxRank);
  if (!exchange.has_warmup()) exchange.set_warmup(0.1);
  CheckWarmup("train.exchange.warmup", exchange.warmup(), rules);
}

bool SpansTheJob(const v1::SchedulerSpec& scheduler) {
  const std::string& type = scheduler.type();
  return type == "cosine" || type == "linear" || type == "one_cycle";
}

}  // namespace muster
