#include "core/wire/messages.h"

#include "absl/strings/ascii.h"
#include "core/wire/segments.h"

namespace muster {
namespace {

v1::Feature ToMessage(const Feature& feature) {
  v1::Feature message;
  message.set_column(feature.column);
  message.set_type(static_cast<v1::ColumnType>(feature.type));
  if (feature.type == ColumnType::kList) {
    if (!feature.tensor()) message.set_element(feature.element);
    message.set_width(feature.width);
  }
  if (feature.tensor()) message.set_dtype(feature.dtype);
  message.mutable_categories()->Assign(feature.categories.begin(), feature.categories.end());
  if (feature.embedded) message.set_embedded(true);
  if (feature.by_value) message.set_by_value(true);
  if (feature.ragged()) message.set_ragged_unit(feature.ragged_unit);
  message.set_flag_missing(feature.flag_missing);
  if (feature.categorical()) return message;
  message.set_center(feature.center);
  message.set_scale(feature.scale);
  message.set_fill(feature.fill);
  if (feature.clip > 0) message.set_clip(feature.clip);
  message.mutable_knots()->Assign(feature.knots.begin(), feature.knots.end());
  return message;
}

Feature FromMessage(const v1::Feature& message) {
  return {.column = message.column(),
          .type = static_cast<ColumnType>(message.type()),
          .element = message.element(),
          .width = message.has_width() ? message.width() : 1,
          .categories = {message.categories().begin(), message.categories().end()},
          .embedded = message.embedded(),
          .center = message.center(),
          .scale = message.has_scale() ? message.scale() : 1,
          .fill = message.fill(),
          .flag_missing = message.flag_missing(),
          .dtype = message.dtype(),
          .clip = message.clip(),
          .by_value = message.by_value(),
          .ragged_unit = message.ragged_unit(),
          .knots = {message.knots().begin(), message.knots().end()}};
}

}  // namespace

v1::Ledger ToMessage(const Ledger& ledger) {
  v1::Ledger message;
  message.set_count(ledger.count);
  message.set_sum(ledger.sum);
  return message;
}

Ledger FromMessage(const v1::Ledger& message) { return {message.count(), message.sum()}; }

v1::Schema ToMessage(const Schema& schema) {
  v1::Schema message;
  for (const Feature& feature : schema.features) *message.add_features() = ToMessage(feature);
  *message.mutable_target() = ToMessage(schema.target);
  for (const Feature& part : schema.targets) *message.add_targets() = ToMessage(part);
  return message;
}

Schema FromMessage(const v1::Schema& message) {
  Schema schema{.target = FromMessage(message.target())};
  for (const v1::Feature& feature : message.features()) {
    schema.features.push_back(FromMessage(feature));
  }
  for (const v1::Feature& part : message.targets()) schema.targets.push_back(FromMessage(part));
  return schema;
}

std::vector<std::string> TargetColumns(const v1::DataSpec& data) {
  std::vector<std::string> columns;
  if (data.has_target()) columns.push_back(data.target());
  for (const v1::ModelInput& part : data.targets()) columns.push_back(part.column());
  return columns;
}

Supervision SupervisionOf(const v1::JobPlan& plan, bool training) {
  const v1::DataSpec& data = plan.spec().data();
  Supervision supervision{.targets = plan.kind() != v1::JOB_KIND_PREDICT,
                          .labels = {data.labels().begin(), data.labels().end()},
                          .weight = data.weight(),
                          .shares = plan.spec().train().loss() == "bce"};
  if (!training || data.class_weights().empty()) return supervision;
  for (const std::string& name : plan.schema().target().categories()) {
    const auto found = data.class_weights().find(name);
    supervision.class_weights.push_back(found == data.class_weights().end() ? 1 : found->second);
  }
  return supervision;
}

StepPlan StepsOf(const v1::JobPlan& plan) {
  const v1::TrainSpec& train = plan.spec().train();
  StepPlan::Options options{.samples = plan.train().ledger().count(),
                            .batch_size = train.batch_size(),
                            .epochs = train.epochs(),
                            .repeat = plan.spec().data().repeat()};
  if (train.has_steps_per_epoch()) options.steps_per_epoch = train.steps_per_epoch();
  if (train.has_max_steps()) options.max_steps = train.max_steps();
  if (IsLive(plan.spec())) {
    options.live = true;
    options.samples = ExpectedSamples(plan);
  }
  return StepPlan(options);
}

std::vector<ProgramFile> ProgramsOf(const v1::ModelSpec& model) {
  std::vector<ProgramFile> files;
  if (model.has_program()) files.push_back({kProgramFile, model.program()});
  if (model.has_eval_program()) files.push_back({kEvalProgramFile, model.eval_program()});
  if (model.has_functions()) files.push_back({kFunctionsFile, model.functions()});
  return files;
}

bool IsOver(v1::JobState state) {
  return state != v1::JOB_STATE_QUEUED && state != v1::JOB_STATE_RUNNING;
}

std::optional<int64_t> StepsLostBackTo(const v1::Job& job) {
  const int64_t saved = job.checkpoints().empty() ? 0 : job.checkpoints().rbegin()->step();
  // The member that saved may have been one step behind another.
  const bool lost =
      !job.has_search() && job.state() == v1::JOB_STATE_CANCELLED && job.step() > saved + 1;
  return lost ? std::optional(saved) : std::nullopt;
}

bool SameSeat(const v1::Seat& a, const v1::Seat& b) {
  return a.id() == b.id() && a.generation() == b.generation() && a.save() == b.save();
}

std::string NameOf(const google::protobuf::EnumValueDescriptor* value) {
  if (value == nullptr) return "unknown";  // From a newer peer.
  // Every enum's first value is its prefix followed by "UNSPECIFIED".
  constexpr std::string_view kUnspecified = "UNSPECIFIED";
  const size_t prefix = value->type()->value(0)->name().size() - kUnspecified.size();
  return absl::AsciiStrToLower(value->name().substr(prefix));
}

}  // namespace muster
