#pragma once

#include <optional>
#include <span>
#include <string>

#include "coordinator/spec/model_rules.h"
#include "core/data/schema.h"
#include "muster/v1/job.pb.h"

// The rules of a user's own model, of type torch. The coordinator never opens the model's files;
// the workers check them.
namespace muster {

// Returns rules that make the columns of `model.inputs` the job's features, and fill in any missing
// shapes from the columns' widths.
std::unique_ptr<ModelRules> UserModelRules();

// The number of values that an input's length is a multiple of, if a side of its shape is -1.
// Otherwise 0.
int RaggedUnit(const v1::ModelInput& input);

// Fails if `model.inputs` names a column that is not among `columns`.
absl::Status CheckInputColumns(const v1::ModelSpec& model, std::span<const std::string> columns);

// The label that PyTorch's losses ignore (-100), if the job classifies with a user's model and
// neither it nor its trained `schema` has that label as a class.
std::optional<double> IgnoredLabel(const v1::JobSpec& spec, const v1::Schema& schema);

// Whether a user's model gets the target's labels by value, and not as class indexes. It does if
// they are distinct whole numbers, and data.classes gives no order.
bool TakesLabelsByValue(const v1::JobSpec& spec, const Feature& target);

}  // namespace muster
