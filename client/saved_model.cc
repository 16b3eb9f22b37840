#include "client/saved_model.h"

#include <filesystem>

#include "core/wire/digest.h"
#include "core/wire/files.h"
#include "core/wire/messages.h"
#include "core/wire/model_card.h"

namespace muster {
namespace {

constexpr const char* kCard = "model.json";

}  // namespace

absl::StatusOr<SavedModel> SavedModel::FromFolder(const std::string& folder) {
  const std::filesystem::path card = std::filesystem::path(folder) / kCard;
  const std::filesystem::path weights = std::filesystem::path(folder) / "model.safetensors";
  const absl::StatusOr<std::string> text = ReadFile(card);
  if (absl::IsNotFound(text.status()))
    return Invalid(folder, " has no ", kCard, ", so it holds no trained model");
  MUSTER_RETURN_IF_ERROR(text.status());
  absl::StatusOr<v1::TrainedModel> model = ParseModelCard(*text);
  MUSTER_RETURN_IF_ERROR(At(card.string(), model.status()));
  SavedModel saved{.model = *std::move(model)};
  MUSTER_ASSIGN_OR_RETURN(saved.weights, ReadFile(weights));
  if (Digest(saved.weights) != saved.model.weights()) {
    return Invalid(weights.string(), " does not match the weights_sha256 in ", kCard,
                   ": it is damaged, or of another job");
  }
  return saved;
}

absl::StatusOr<SavedModel> SavedModel::FromJob(Cluster& cluster, const std::string& job_id) {
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(job_id));
  const auto card = std::ranges::find(job.artifacts(), kCard, &v1::Artifact::name);
  if (card == job.artifacts().end()) {
    return Invalid("job ", job.job_id(), " has no trained model: ",
                   job.kind() == v1::JOB_KIND_TRAIN ? "its state is " + NameOf(job.state())
                                                    : "it is not a training job");
  }
  MUSTER_ASSIGN_OR_RETURN(const std::string text, cluster.GetBlob(card->digest()));
  MUSTER_ASSIGN_OR_RETURN(v1::TrainedModel model, ParseModelCard(text));
  return SavedModel{.model = std::move(model)};
}

}  // namespace muster
