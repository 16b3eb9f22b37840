#pragma once

#include <optional>
#include <span>
#include <string>

#include "coordinator/spec/model_rules.h"
#include "core/data/schema.h"
#include "muster/v1/job.pb.h"

// The rules of a model of type torch. The coordinator never opens its files; the workers check
// them.
namespace muster {

// The columns of `model.inputs` become the job's features, and any shapes that it lacks are filled
// in from their widths.
std::unique_ptr<ModelRules> UserModelRules();

absl::Status CheckInputColumns(const v1::ModelSpec& model, std::span<const std::string> columns);

// The label that PyTorch's losses ignore, unless the job or its trained `schema` has it as a class.
std::optional<double> IgnoredLabel(const v1::JobSpec& spec, const v1::Schema& schema);

// Whether the model may get the target's labels as they are: distinct whole numbers, whose order
// the job does not give.
bool TakesLabelsByValue(const v1::JobSpec& spec, const Feature& target);

}  // namespace muster
