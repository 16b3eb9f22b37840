#pragma once

#include <string>

#include "core/base/status.h"
#include "muster/v1/job.pb.h"

// Writes and reads the model card, model.json, which docs/results.md describes.
namespace muster {

std::string ModelCard(const std::string& job_id, const v1::TrainedModel& model);

absl::StatusOr<v1::TrainedModel> ParseModelCard(const std::string& text);

}  // namespace muster
