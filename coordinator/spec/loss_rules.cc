#include "coordinator/spec/loss_rules.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"

namespace muster {
namespace {

// A loss, or a key about classes, implies the task.
void ResolveTask(v1::DataSpec& data, const v1::TrainSpec& train, Rules& rules) {
  if (train.has_loss() && !HasOwnLoss(train) && data.task() != "forecast") {
    rules.OneOf("train.loss", train.loss(),
                {"cross_entropy", "bce", "mse", "mae", "huber", "model"});
    const bool classes = train.loss() == "cross_entropy" || train.loss() == "bce";
    const std::string task = classes ? "classification" : "regression";
    if (!data.has_task()) data.set_task(task);
    rules.Require(data.task() == task, "train.loss", train.loss(), " is for ", task,
                  ", but data.task is ", data.task());
  }
  for (const auto& [key, set] :
       {std::pair("data.classes", !data.classes().empty()),
        std::pair("data.labels", !data.labels().empty()),
        std::pair("data.class_weights", !data.class_weights().empty() || data.balance_classes()),
        std::pair("train.label_smoothing", train.has_label_smoothing()),
        std::pair("train.ignore_index", train.has_ignore_index())}) {
    if (set && !data.has_task()) data.set_task("classification");
    rules.OnlyFor(key, set, data.task() == "classification", "classification");
  }
}

void CheckTargets(const v1::JobSpec& spec, Rules& rules) {
  const v1::DataSpec& data = spec.data();
  rules.Require(data.targets().empty() || !IsForecast(spec), "data.target",
                "a forecast has one target");
  rules.Require(data.targets().empty() || !data.has_target(), "data.target", "is given twice");
  std::set<std::string> columns;
  for (const v1::ModelInput& part : data.targets()) {
    rules.Require(part.has_column(), "data.target", "needs its column");
    rules.Require(columns.insert(part.column()).second, "data.target", "lists ",
                  Quoted(part.column()), " twice");
    rules.OnlyFor("data.target.argument", part.has_argument(), false, "model.inputs");
    rules.OnlyFor("data.target.image", part.has_image(), false, "model.inputs");
    rules.OnlyFor("data.target.shape", !part.shape().empty(), data.targets_size() == 1,
                  "a target of one column");
    if (part.has_dtype())
      rules.OneOf("data.target.dtype", part.dtype(),
                  {"float32", "int64", "int32", "uint8", "bool"});
  }
}

// Returns "min" or "max" if the words of a score's name tell which is better.
std::string ModeOf(const std::string& name) {
  static const auto* const kLower =
      new std::set<std::string>{"loss", "error", "err", "mae", "mse", "rmse", "mape", "perplexity",
                                "ppl",  "wer",   "cer", "nll", "wql", "nd",   "mase"};
  static const auto* const kHigher =
      new std::set<std::string>{"accuracy", "acc",  "top",       "f",      "auc", "auroc", "iou",
                                "miou",     "dice", "precision", "recall", "r",   "psnr",  "ssim"};
  std::string mode;
  std::vector<std::string> words = absl::StrSplit(absl::AsciiStrToLower(name), '_');
  for (std::string& word : words) {
    std::erase_if(word, absl::ascii_isdigit);
    if (kLower->contains(word)) return "min";
    if (kHigher->contains(word)) mode = "max";
  }
  return mode;
}

void ResolveKeepBest(v1::JobSpec& spec, Rules& rules) {
  v1::TrainSpec& train = *spec.mutable_train();
  if (train.keep_best() == "none") train.clear_keep_best();
  rules.OnlyFor("train.keep_best_mode", train.has_keep_best_mode(), train.has_keep_best(),
                "train.keep_best");
  if (!train.has_keep_best()) return;
  rules.Require(spec.data().has_validation(), "train.keep_best",
                "watches a validation score; add data.validation, such as {fraction: 0.1}");
  train.set_keep_best_mode(ResolveScore(EpochScoresOf(spec), "train.keep_best", train.keep_best(),
                                        "train.keep_best_mode", train.keep_best_mode(), rules));
}

void CheckMetrics(const v1::JobSpec& spec, Rules& rules) {
  constexpr size_t kMaxNameBytes = 64;
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  for (const std::string& name : spec.train().metrics()) {
    rules.Require(IsUserModel(spec), "train.metrics", "functions need a model of your own");
    rules.Require(!name.empty() && name.size() <= kMaxNameBytes && std::ranges::all_of(name, plain),
                  "train.metrics", "a name has up to ", kMaxNameBytes,
                  " letters, digits and underscores, unlike ", Quoted(name));
    rules.Require(name != "loss" && name != "num_samples" && name != "metrics" &&
                      name != "classes" && name != "confusion",
                  "train.metrics", "the name ", Quoted(name), " is taken");
  }
}

// The scores that a job with one of Muster's losses has.
std::vector<std::string> ScoresOf(const v1::JobPlan& plan) {
  const v1::TrainSpec& train = plan.spec().train();
  std::vector<std::string> names(train.metrics().begin(), train.metrics().end());
  names.emplace_back("loss");
  if (plan.spec().data().task() != "classification") {
    names.insert(names.end(), {"mae", "rmse", "r2"});
    return names;
  }
  names.insert(names.end(), {"accuracy", "f1"});
  const auto& targets = plan.spec().data().targets();
  if (!targets.empty() && targets[0].shape_size() > 1) names.emplace_back("iou");
  if (train.loss() == "bce") return names;
  if (plan.schema().targets().empty()) {
    names.emplace_back("auc");
  } else if (names.back() != "iou") {
    names.emplace_back("perplexity");
  }
  // A user's model may have more outputs than the data has classes.
  if (IsUserModel(plan.spec()) || plan.schema().target().categories_size() > 5)
    names.emplace_back("top5");
  return names;
}

}  // namespace

std::vector<std::string> EpochScoresOf(const v1::JobSpec& spec) {
  std::vector<std::string> names = {"loss"};
  if (!IsForecast(spec)) {
    names.insert(names.end(),
                 {"accuracy", "f1", "auc", "top5", "iou", "perplexity", "mae", "rmse", "r2"});
  }
  names.insert(names.end(), spec.train().metrics().begin(), spec.train().metrics().end());
  return names;
}

std::string ResolveScore(const std::vector<std::string>& names, const std::string& key,
                         const std::string& name, const std::string& mode_key, std::string mode,
                         Rules& rules) {
  rules.OneOf(key, name, names);
  if (mode.empty()) mode = ModeOf(name);
  rules.Require(!mode.empty(), mode_key, "is required: min or max, whichever is better for ",
                Quoted(name));
  rules.OneOf(mode_key, mode, {"min", "max"});
  return mode;
}

void ResolveLoss(v1::JobSpec& spec, Rules& rules) {
  const v1::TrainSpec& train = spec.train();
  CheckTargets(spec, rules);
  rules.OnlyFor("train.label_smoothing", train.has_label_smoothing(),
                !train.has_loss() || train.loss() == "cross_entropy", "loss: cross_entropy");
  rules.BelowOne("train.label_smoothing", train.label_smoothing());
  rules.OnlyFor("train.ignore_index", train.has_ignore_index(),
                !train.has_loss() || train.loss() == "cross_entropy", "loss: cross_entropy");
  rules.Between("train.ignore_index", train.ignore_index(), -(1 << 24), 1 << 24);
  ResolveTask(*spec.mutable_data(), train, rules);
  CheckMetrics(spec, rules);
  rules.Require(train.scheduler().type() != "table" || IsUserModel(spec), "train.scheduler",
                "a PyTorch scheduler needs a model of your own");
  ResolveKeepBest(spec, rules);
}

absl::Status FitLoss(v1::JobPlan& plan) {
  if (IsForecast(plan.spec())) return absl::OkStatus();
  v1::TrainSpec& train = *plan.mutable_spec()->mutable_train();
  const v1::DataSpec& data = plan.spec().data();
  const v1::Schema& schema = plan.schema();
  const bool several = !schema.targets().empty();
  const bool indexes = several && schema.targets(0).dtype() != "float32";
  if (!train.has_loss()) {
    const char* of_classes = several && !indexes ? "bce" : "cross_entropy";
    train.set_loss(data.task() == "classification" ? of_classes : "mse");
  }
  Rules rules;
  if (train.loss() == "bce" && !several) {
    rules.Require(schema.target().categories_size() == 2, "train.loss",
                  "bce needs two classes or several labels, but the target has ",
                  schema.target().categories_size(), " classes; use cross_entropy");
    train.set_loss("cross_entropy");  // For two classes they are one loss.
  }
  for (const auto& [key, set] :
       {std::pair("data.classes", !data.classes().empty()),
        std::pair("data.labels", !data.labels().empty()),
        std::pair("data.class_weights", !data.class_weights().empty() || data.balance_classes())}) {
    rules.OnlyFor(key, set, !several, "a target of one value");
  }
  if (HasOwnLoss(train)) return rules.status();
  rules.OnlyFor("train.label_smoothing", train.has_label_smoothing(),
                train.loss() == "cross_entropy", "loss: cross_entropy");
  rules.OnlyFor("train.ignore_index", train.has_ignore_index(), train.loss() == "cross_entropy",
                "loss: cross_entropy");
  rules.Require(!several || (train.loss() == "cross_entropy") == indexes, "train.loss",
                train.loss(), " does not suit the targets that the model was trained on");
  const std::vector<std::string> names = ScoresOf(plan);
  for (const auto& [key, name] : {std::pair("train.keep_best", train.keep_best()),
                                  std::pair("search.metric", plan.spec().search().metric())}) {
    rules.Require(name.empty() || std::ranges::count(names, name) > 0, key, "this job has no ",
                  name, "; choose ", Alternatives(names));
  }
  return rules.status();
}

}  // namespace muster
