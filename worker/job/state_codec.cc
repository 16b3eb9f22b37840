#include "worker/job/state_codec.h"

#include <array>
#include <utility>

#include "core/wire/checkpoint.h"
#include "core/wire/messages.h"
#include "engine/api/safetensors.h"
#include "worker/job/records.h"

namespace muster {
namespace {

constexpr const char* kWeightsPrefix = "weights.";

// Each set of tensors, with what its names begin with in the file.
auto SetsOf(FitState& state) {
  return std::array{
      std::pair(kWeightsPrefix, &state.weights), std::pair("first_moment.", &state.first_moment),
      std::pair("second_moment.", &state.second_moment),
      std::pair("best_weights.", &state.best_weights), std::pair("average.", &state.average)};
}

// Moves all the tensors out of `state` into one list, with their prefixed names.
Tensors Flatten(FitState& state) {
  Tensors all;
  for (const auto& [prefix, tensors] : SetsOf(state)) {
    for (NamedTensor& tensor : *tensors) {
      all.emplace_back(std::move(tensor)).name.insert(0, prefix);
    }
  }
  return all;
}

void Describe(const Patience& patience, v1::Patience& out) {
  out.set_best(patience.best);
  out.set_stale(patience.stale);
}

void Describe(const FitProgress& progress, v1::FitProgress& out) {
  out.set_step(progress.step);
  out.set_epochs(progress.epochs);
  out.set_updates(progress.updates);
  out.set_skipped(progress.skipped);
  *out.mutable_pass() = ToMessage(progress.pass);
  v1::EpochSums& sums = *out.mutable_epoch();
  sums.set_batches(progress.epoch.batches);
  sums.set_samples(progress.epoch.samples);
  sums.set_skipped(progress.epoch.skipped);
  sums.set_loss(progress.epoch.loss);
  sums.set_weight(progress.epoch.weight);
  sums.set_last_loss(progress.epoch.last_loss);
  sums.set_lr(progress.epoch.lr);
  sums.set_seconds(progress.epoch.seconds);
  for (const PassRun& run : progress.epoch.passes) *sums.add_passes() = ToMessage(run);
  Describe(progress.plateau.patience, *out.mutable_plateau());
  out.set_cuts(progress.plateau.cuts);
  Describe(progress.stopping, *out.mutable_stopping());
  out.set_best_epoch(progress.best_epoch);
  out.set_best_loss(progress.best_loss);
  out.set_ends_best(progress.ends_best);
  out.set_exponent(progress.exponent);
  out.set_fit_seconds(progress.fit_seconds);
  out.set_validate_seconds(progress.validate_seconds);
}

FitProgress ProgressOf(const v1::FitProgress& message) {
  const v1::EpochSums& sums = message.epoch();
  FitProgress progress{
      .step = message.step(),
      .epochs = message.epochs(),
      .updates = message.updates(),
      .skipped = message.skipped(),
      .pass = FromMessage(message.pass()),
      .epoch = {sums.batches(), sums.samples(), sums.skipped(), sums.loss(), sums.weight(),
                sums.last_loss(), sums.lr(), sums.seconds()},
      .plateau = {{message.plateau().best(), message.plateau().stale()}, message.cuts()},
      .stopping = {message.stopping().best(), message.stopping().stale()},
      .best_epoch = message.best_epoch(),
      .best_loss = message.best_loss(),
      .ends_best = message.ends_best(),
      .exponent = message.exponent(),
      .fit_seconds = message.fit_seconds(),
      .validate_seconds = message.validate_seconds()};
  for (const v1::PassRun& run : sums.passes()) {
    progress.epoch.passes.push_back({FromMessage(run.ledger()), run.passes()});
  }
  return progress;
}

// `state` must already have the shapes of the weights and the moments.
absl::Status ReadState(const DecodedCheckpoint& decoded, FitState& state) {
  state.progress = ProgressOf(decoded.header.progress());
  state.best_weights = state.progress.best_epoch > 0 ? state.weights : Tensors();
  for (const auto& [prefix, tensors] : SetsOf(state)) {
    // Version 1 also holds the frozen weights, which equal those in the model's file.
    MUSTER_RETURN_IF_ERROR(
        ReadSafetensors(decoded.safetensors, *tensors, prefix, Having::kAtLeast));
  }
  return absl::OkStatus();
}

}  // namespace

std::string EncodeState(FitState state, v1::CheckpointHeader header) {
  Describe(state.progress, *header.mutable_progress());
  Tensors tensors = Flatten(state);
  const std::string index = SafetensorsIndex(tensors);
  // Each tensor is freed as it is written, so that the state is not held twice.
  return EncodeCheckpoint(header, index.size() + BytesOf(tensors), [&](std::string& out) {
    out += index;
    for (NamedTensor& tensor : tensors) {
      out.append(tensor.bytes().data(), tensor.bytes().size());
      tensor = NamedTensor();
    }
  });
}

absl::StatusOr<v1::CheckpointHeader> ImportState(std::string_view bytes, Trainer& trainer) {
  MUSTER_ASSIGN_OR_RETURN(DecodedCheckpoint decoded, DecodeCheckpoint(bytes));
  MUSTER_ASSIGN_OR_RETURN(FitState state, trainer.Export());  // For its shapes.
  MUSTER_RETURN_IF_ERROR(ReadState(decoded, state));
  MUSTER_RETURN_IF_ERROR(trainer.Import(std::move(state)));
  return std::move(decoded.header);
}

absl::Status ReadWeights(std::string_view bytes, const v1::ModelSpec& model, Tensors& weights) {
  if (!IsCheckpoint(bytes)) return ReadSafetensors(bytes, weights);
  MUSTER_ASSIGN_OR_RETURN(const DecodedCheckpoint decoded, DecodeCheckpoint(bytes));
  // A checkpoint leaves out the frozen weights of its own model's file.
  const bool same_file =
      model.has_program() && model.program() == decoded.header.plan().spec().model().program();
  absl::Status status = ReadSafetensors(decoded.safetensors, weights, kWeightsPrefix,
                                        same_file ? Having::kAtMost : Having::kExactly);
  if (status.ok() || same_file || !model.has_program()) return status;
  return Invalid(
      status.message(), ". A checkpoint lacks frozen weights, so if the other job had any, ",
      "resume it with train.max_steps=", decoded.header.progress().step(), " to get its model.");
}

}  // namespace muster
