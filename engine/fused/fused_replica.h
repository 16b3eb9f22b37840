#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "core/data/schema.h"
#include "core/order/step_plan.h"
#include "engine/api/engine.h"
#include "engine/fused/embedding_rows.h"
#include "engine/fused/flush_denormals.h"
#include "engine/fused/kernels/float_buffer.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/fused/run_tasks.h"

namespace muster {

// The fused engine: a replica that trains on the CPU with hand-written kernels. It owns the model's
// state, each thread's memory, and a `Network`, which a model family supplies to do the forward and
// backward passes. `Interface` is Engine or derives from it. It borrows `kernels`.
template <typename Network, typename Interface = Engine>
class FusedReplica : public Interface {
 public:
  using Inputs = Network::Inputs;

  FusedReplica(const Network::Config& model, const EngineSettings& settings, const Kernels& kernels)
      : optimizer_(settings.optimizer),
        seed_(settings.seed),
        micro_batch_(settings.micro_batch),
        kernels_(kernels),
        network_(model, Precision::kFloat32, kernels),
        training_(model, settings.precision, kernels),
        layout_{network_.Matrices()},
        threads_(settings.threads),
        dense_(optimizer_.sparse_embeddings ? network_.embeddings() : network_.flat_size()),
        sparse_((network_.flat_size() - dense_) / kEmbeddingSize, kernels) {
    for (size_t slot = 0; slot < kSlots + (optimizer_.average ? 1 : 0); ++slot)
      slots_.at(slot) = std::make_shared<FloatBuffer>(network_.flat_size());
  }

  // Finds which stretches of a flat buffer each of the optimizer's groups has. Call it once, first.
  absl::Status GroupParameters() {
    Tensors marks = ZeroTensors(network_.model());
    MUSTER_ASSIGN_OR_RETURN(const std::vector<StepRule> rules,
                            RulesFor(optimizer_, NamesOf(marks)));
    sparse_rule_ = rules.back();
    stretches_ = {{{0, dense_}, rules.front()}};
    if (optimizer_.groups.empty() && optimizer_.paces.empty()) return absl::OkStatus();
    // Each value is marked with its tensor's number, from 1. Padding stays 0.
    for (float mark = 0; NamedTensor& tensor : marks) std::ranges::fill(tensor.values, ++mark);
    float* const flat = Flat(Slot::kGradients);
    network_.Pack(marks, flat);
    int64_t before = -1;  // The place of the last value that is no padding.
    for (int64_t place = 0; place < dense_; ++place) {
      if (flat[place] == 0) continue;
      const auto tensor = static_cast<size_t>(flat[place]) - 1;
      if (const int64_t line = place / kLineFloats * kLineFloats;
          rules[tensor] != stretches_.back().rule) {
        if (before >= line) {
          return Invalid("train.optimizer.groups: the fused engine steps ", marks[tensor].name,
                         " together with ", marks[static_cast<size_t>(flat[before]) - 1].name,
                         ". Give them the same settings, or set resources.engine: torch.");
        }
        stretches_.back().range.end = line;
        stretches_.push_back({{line, dense_}, rules[tensor]});
      }
      before = place;
    }
    return ClearGradients();
  }

  absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) override {
    MUSTER_ASSIGN_OR_RETURN(const Inputs inputs, Inputs::Of(network_.model(), batch));
    const uint64_t dropout_key = DropoutMask::PassKey(seed_, pass);
    team_ = TeamFor(inputs, batch.rows());
    ForChunks(inputs, batch.rows(), team_,
              [&](ThreadState& thread, const Inputs& chunk, Range rows) {
                thread.loss +=
                    training_.Accumulate(Flat(Slot::kWeights), chunk, static_cast<int>(rows.size()),
                                         dropout_key, thread.scratch, thread.gradients);
              });
    if (dense_ < network_.flat_size()) sparse_.Add(network_.SlotsOf(inputs), batch.rows());
    if (team_ > 1) {
      for (int s = 1; s < team_; ++s) {
        sparse_.Drain(threads_[s].gradients + dense_, threads_[0].gradients + dense_);
      }
      RunTasks(team_, [&](int part) {
        const Range range = LinesPart(dense_, part, team_);
        for (int s = 1; s < team_; ++s) {
          kernels_.drain(threads_[s].gradients + range.begin, threads_[0].gradients + range.begin,
                         range.size());
        }
      });
    }
    double loss = 0;
    for (int s = 0; s < team_; ++s) loss += std::exchange(threads_[s].loss, 0);
    return loss;
  }

  absl::Status Reduce(Collective& group, std::span<float> tally) override {
    std::shared_ptr<FloatBuffer>& gradients = slots_[static_cast<size_t>(Slot::kGradients)];
    absl::Status status = group.BeginHostSum({gradients, gradients->data()}, dense_, layout_);
    if (status.ok()) status = sparse_.Reduce(group, gradients->data() + dense_, tally);
    if (status.ok()) return status;
    // An all-reduce that was given up may yet write to the memory that it was lent.
    gradients = std::make_shared<FloatBuffer>(network_.flat_size());
    if (threads_[0].gradients != nullptr) threads_[0].gradients = gradients->data();
    return status;
  }

  absl::StatusOr<bool> Apply(const Update& update) override {
    [[maybe_unused]] const FlushDenormals flush;
    const double norm = std::sqrt(kernels_.sum_of_squares(Flat(Slot::kGradients), dense_) +
                                  sparse_.SumOfSquares(Flat(Slot::kGradients) + dense_));
    if (!std::isfinite(norm)) {
      MUSTER_RETURN_IF_ERROR(ClearGradients());
      return false;
    }
    const auto scale = static_cast<float>(optimizer_.GradientScale(norm, update.total_weight));
    RunTasks(team_, [&](int part) {
      const Range range = LinesPart(dense_, part, team_);
      for (const auto& [stretch, rule] : stretches_) {
        const Range both = {std::max(range.begin, stretch.begin), std::min(range.end, stretch.end)};
        if (both.size() > 0) kernels_.optimize(update.For(rule), scale, FlatSpanOf(both));
      }
    });
    sparse_.Optimize(update.For(sparse_rule_), scale, FlatSpanOf({dense_, network_.flat_size()}));
    if (optimizer_.average) {
      kernels_.average(*optimizer_.average, update.number, Flat(Slot::kWeights),
                       Flat(Slot::kAverage), network_.flat_size());
    }
    return true;
  }

  absl::Status ClearGradients() override {
    std::fill_n(Flat(Slot::kGradients), network_.flat_size(), 0);
    sparse_.Forget();
    return absl::OkStatus();
  }

  int64_t gradient_count() const override { return network_.flat_size(); }

  absl::StatusOr<double> AccumulateExactly(std::span<const Batch> batches, int64_t pass,
                                           std::span<double> losses, FixedGradients sums) override {
    const uint64_t dropout_key = DropoutMask::PassKey(seed_, pass);
    int64_t work = 0;
    micro_inputs_.clear();
    for (const Batch& batch : batches) {
      MUSTER_ASSIGN_OR_RETURN(const Inputs inputs, Inputs::Of(network_.model(), batch));
      micro_inputs_.push_back(inputs);
      work += batch.rows() * network_.WorkPerRow(inputs);
    }
    team_ = TeamFor(work, std::ssize(batches));
    AllocateThreadStates(team_);
    for (int64_t first = 0; first < std::ssize(batches); first += team_) {
      const auto round = static_cast<int>(std::min<int64_t>(team_, std::ssize(batches) - first));
      RunTasks(round, [&](int s) {
        double loss = 0;
        ForOwnChunks(micro_inputs_[first + s], {0, batches[first + s].rows()},
                     [&](const Inputs& chunk, Range rows) {
                       loss += training_.Accumulate(Flat(Slot::kWeights), chunk,
                                                    static_cast<int>(rows.size()), dropout_key,
                                                    threads_[s].scratch, threads_[s].gradients);
                     });
        losses[first + s] = loss;
      });
      RunTasks(team_, [&](int part) {
        const Range range = LinesPart(network_.flat_size(), part, team_);
        for (int s = 0; s < round; ++s) {
          const float largest =
              kernels_.drain_fixed(threads_[s].gradients + range.begin,
                                   sums.values.data() + range.begin, range.size(), sums.unit);
          threads_[part].largest = std::max(threads_[part].largest, largest);
        }
      });
    }
    float largest = 0;
    for (ThreadState& thread : threads_)
      largest = std::max(largest, std::exchange(thread.largest, 0));
    return largest;
  }

  absl::Status TakeGradients(FixedGradients sums) override {
    sparse_.AddAll();
    RunTasks(team_, [&](int part) {
      const Range range = LinesPart(network_.flat_size(), part, team_);
      kernels_.take_fixed(sums.values.data() + range.begin, Flat(Slot::kGradients) + range.begin,
                          range.size(), sums.unit);
    });
    return absl::OkStatus();
  }

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    MUSTER_ASSIGN_OR_RETURN(const Inputs inputs, Inputs::Of(network_.model(), batch));
    const int width = inputs.OutputsOf(network_.model());
    outputs.resize(batch.rows() * width);
    const int team = TeamFor(inputs, batch.rows());
    ForChunks(inputs, batch.rows(), team,
              [&](ThreadState& thread, const Inputs& chunk, Range rows) {
                network_.Predict(Flat(Slot::kWeights), chunk, static_cast<int>(rows.size()),
                                 thread.scratch, &outputs[rows.begin * width]);
              });
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Export(Slot slot) const override { return network_.Unpack(Flat(slot)); }

  absl::Status Import(Slot slot, const Tensors& tensors) override {
    MUSTER_RETURN_IF_ERROR(CheckShapes(ZeroTensors(network_.model()), tensors));
    network_.Pack(tensors, Flat(slot));
    if (slot == Slot::kGradients) sparse_.AddAll();
    return absl::OkStatus();
  }

 protected:
  // What one thread works on. The first thread's gradients are the engine's.
  struct alignas(64) ThreadState {
    Network::Scratch scratch;
    FloatBuffer own_gradients;
    float* gradients = nullptr;
    double loss = 0;
    float largest = 0;
  };

  float* Flat(Slot slot) const { return slots_.at(static_cast<size_t>(slot))->data(); }

  const Network& network() const { return network_; }
  uint64_t seed() const { return seed_; }

  // Returns how many threads are worth using for `work` forward multiply-adds, which can be cut
  // into at most `pieces`.
  int TeamFor(int64_t work, int64_t pieces) const {
    // Below this a thread does not pay for its start, and for merging its copy of the gradients.
    constexpr int64_t kMinWorkPerThread = 600'000;
    const int64_t paying = std::min(work / kMinWorkPerThread, pieces);
    return static_cast<int>(std::clamp<int64_t>(paying, 1, std::ssize(threads_)));
  }

  int TeamFor(const Inputs& inputs, int64_t rows) const {
    return TeamFor(rows * network_.WorkPerRow(inputs), rows / Network::kMinRowsPerThread);
  }

  // Splits `rows` rows among `team` threads, each of which calls `visit` on its chunks in turn.
  template <typename Visit>
  void ForChunks(const Inputs& inputs, int64_t rows, int team, const Visit& visit) {
    AllocateThreadStates(team);
    RunTasks(team, [&](int s) {
      ForOwnChunks(inputs, Range{0, rows}.Part(s, team),
                   [&](const Inputs& chunk, Range range) { visit(threads_[s], chunk, range); });
    });
  }

 private:
  // A range of a flat buffer whose parameters are stepped alike.
  struct Stretch {
    Range range;
    StepRule rule;
  };

  FlatSpan FlatSpanOf(Range range) const {
    const auto at = [&](Slot slot) { return Flat(slot) + range.begin; };
    return {range.size(), at(Slot::kWeights), at(Slot::kGradients), at(Slot::kFirstMoment),
            at(Slot::kSecondMoment)};
  }

  // Gives memory to those of the first `team` threads that have none yet.
  void AllocateThreadStates(int team) {
    for (int s = 0; s < team; ++s) {
      ThreadState& thread = threads_[s];
      if (thread.gradients != nullptr) continue;
      thread.scratch = network_.MakeScratch();
      if (s > 0) thread.own_gradients = FloatBuffer(network_.flat_size());
      thread.gradients = s > 0 ? thread.own_gradients.data() : Flat(Slot::kGradients);
    }
  }

  template <typename Visit>
  void ForOwnChunks(const Inputs& inputs, Range share, const Visit& visit) const {
    const int64_t chunk = std::min<int64_t>(network_.chunk_rows(), micro_batch_);
    for (int64_t row = share.begin; row < share.end; row += chunk) {
      visit(inputs.From(network_.model(), row), Range{row, std::min(share.end, row + chunk)});
    }
  }

  OptimizerConfig optimizer_;
  uint64_t seed_;
  int64_t micro_batch_;
  const Kernels& kernels_;
  Network network_;
  Network training_;  // Differs from `network_` only in its precision.
  GradientLayout layout_;
  std::array<std::shared_ptr<FloatBuffer>, kSlots + 1> slots_;  // The last is the average.
  std::vector<ThreadState> threads_;
  int64_t dense_;         // How many leading values of a flat buffer every step updates.
  EmbeddingRows sparse_;  // The embeddings that follow them, if those are stepped sparsely.
  std::vector<Stretch> stretches_;  // They cover the dense values.
  StepRule sparse_rule_;
  std::vector<Inputs> micro_inputs_;
  int team_ = 1;  // The threads that the current step uses.
};

// Makes a FusedReplica that has its first weights.
template <typename Replica, typename Config>
absl::StatusOr<std::unique_ptr<Replica>> MakeFused(const Config& model,
                                                   const EngineSettings& settings,
                                                   const Kernels& kernels) {
  if (settings.device != nullptr) return Invalid("the fused engine runs on the CPU");
  try {
    auto engine = std::make_unique<Replica>(model, settings, kernels);
    MUSTER_RETURN_IF_ERROR(engine->GroupParameters());
    MUSTER_RETURN_IF_ERROR(engine->Import(Slot::kWeights, InitialWeights(model, settings.seed)));
    return engine;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("the model does not fit in memory");
  }
}

}  // namespace muster
