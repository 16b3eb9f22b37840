#include "worker/job/model_files.h"

#include <string_view>
#include <utility>

#include "core/base/status.h"
#include "core/wire/artifacts.h"
#include "core/wire/messages.h"
#include "core/wire/model_card.h"
#include "engine/api/safetensors.h"
#include "engine/tables/onnx_table.h"
#include "worker/job/job_blobs.h"
#include "worker/job/onnx_file.h"

namespace muster {

absl::Status ModelFiles::Send(WorkerClient& client, const std::stop_token& stop,
                              v1::MemberResult& result) const {
  const auto send = [&](std::string_view name, std::string_view bytes) {
    v1::Artifact& artifact = *result.add_artifacts();
    artifact.set_name(name);
    MUSTER_ASSIGN_OR_RETURN(*artifact.mutable_digest(), PutOnceThereIsRoom(client, bytes, stop));
    return absl::OkStatus();
  };
  MUSTER_RETURN_IF_ERROR(send(kWeightsFile, ToSafetensors(weights)));
  v1::TrainedModel model;
  *model.mutable_spec() = spec;
  *model.mutable_schema() = task.schema();
  model.set_weights(result.artifacts().rbegin()->digest());
  result.mutable_finished()->set_weights_sha256(model.weights());
  MUSTER_RETURN_IF_ERROR(send(kCardFile, ModelCard(job_id, model)));
  for (const ProgramFile& program : ProgramsOf(spec.model())) {
    v1::Artifact& artifact = *result.add_artifacts();
    artifact.set_name(program.name);
    artifact.set_digest(program.digest);
  }
  if (const auto* network = dynamic_cast<const TableNetwork*>(&task.model()))
    MUSTER_RETURN_IF_ERROR(send(kOnnxFile, OnnxFile(ToOnnx(*network, weights), network->schema())));
  MUSTER_ASSIGN_OR_RETURN(const std::string script, task.model().Export(weights));
  return script.empty() ? absl::OkStatus() : send(kScriptFile, script);
}

}  // namespace muster
