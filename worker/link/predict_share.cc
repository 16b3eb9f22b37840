#include "worker/link/predict_share.h"

#include <array>

#include "core/wire/messages.h"
#include "worker/engine/inference.h"

namespace muster {

absl::Status PredictShare(Engine& engine, Samples& samples, Collective& group, WorkerClient& client,
                          const std::stop_token& stop, v1::MemberResult& result) {
  constexpr int kOutputsPerPart = 1 << 20;
  v1::Predictions part;
  const auto send = [&]() -> absl::Status {
    if (part.outputs().empty()) return absl::OkStatus();
    MUSTER_ASSIGN_OR_RETURN(*result.add_predictions(),
                            client.PutBlob(part.SerializeAsString(), stop));
    part.Clear();
    return absl::OkStatus();
  };
  const auto take = [&](const Batch& batch, std::span<const float> outputs) {
    if (part.outputs().empty() && batch.rows() > 0) {
      part.set_first_row(static_cast<int64_t>(batch.ids.front()));
    }
    part.mutable_outputs()->Add(outputs.begin(), outputs.end());
    return part.outputs_size() < kOutputsPerPart ? absl::OkStatus() : send();
  };
  MUSTER_ASSIGN_OR_RETURN(
      const Ledger ledger,
      Inference().Run(engine, samples, ShareOf(samples.size(), group), stop, take));
  MUSTER_RETURN_IF_ERROR(send());

  std::array<double, Ledger::kLimbs> limbs{};
  ledger.ToLimbs(std::span(limbs));
  MUSTER_RETURN_IF_ERROR(group.Sum(limbs));
  *result.mutable_test() = ToMessage(Ledger::FromLimbs(std::span(limbs)));
  return absl::OkStatus();
}

}  // namespace muster
