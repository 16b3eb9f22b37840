#include "engine/train/gradient_sum.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "core/order/shards.h"
#include "engine/api/time_account.h"

namespace muster {
namespace {

class FloatSum : public GradientSum {
 public:
  explicit FloatSum(Engine& engine) : engine_(engine) {}

  absl::StatusOr<Tally> Compute(const Batch& slice, std::span<const int64_t> /*positions*/,
                                int64_t pass, Collective& group, int /*exponent*/) override {
    MUSTER_ASSIGN_OR_RETURN(const double loss, engine_.AccumulateFor(group, slice, pass));
    Tally own{loss, engine_.WeightOf(slice, 0)};
    own.ledger.Add(slice.ids);
    Tally::Floats sums = own.ToFloats();
    if (group.size() > 1) TimeAccount::Spend(Activity::kExchange);
    MUSTER_RETURN_IF_ERROR(engine_.Reduce(group, sums));
    return Tally::FromFloats(sums);
  }

 private:
  Engine& engine_;
};

class ExactSum : public GradientSum {
 public:
  ExactSum(Engine& engine, int micro_batches)
      : engine_(engine),
        parts_(micro_batches),
        batches_(micro_batches),
        losses_(micro_batches),
        sums_(engine.gradient_count() + int64_t{kFigures} * micro_batches + Ledger::kLimbs) {}

  absl::StatusOr<Tally> Compute(const Batch& slice, std::span<const int64_t> positions,
                                int64_t pass, Collective& group, int exponent) override {
    Split(slice, positions);
    while (true) {
      MUSTER_RETURN_IF_ERROR(Accumulate(pass, exponent));
      if (group.size() > 1) TimeAccount::Spend(Activity::kExchange);
      MUSTER_RETURN_IF_ERROR(group.Sum(std::span(sums_)));
      TimeAccount::Spend(Activity::kOptimizer);
      Tally tally{.ledger = Ledger::FromLimbs(Limbs()), .next_exponent = exponent};
      double largest = 0;
      for (int part = 0; part < parts_; ++part) {
        tally.loss += std::bit_cast<double>(Figure(part, kLoss));
        tally.weight += std::bit_cast<double>(Figure(part, kWeight));
        const auto size = std::bit_cast<double>(Figure(part, kLargest));
        largest = std::isfinite(size) ? std::max(largest, size) : HUGE_VAL;
      }
      if (largest > 0 && largest < HUGE_VAL) {
        tally.next_exponent = std::ilogb(largest) - kBits;
        if (std::abs(tally.next_exponent - exponent) > kSlackBits) {
          exponent = tally.next_exponent;
          continue;
        }
      }
      // A unit of NaN tells the engine that some gradient was not finite.
      const double unit = largest < HUGE_VAL ? std::ldexp(1.0, exponent) : NAN;
      MUSTER_RETURN_IF_ERROR(engine_.TakeGradients({Gradients(), unit}));
      clean_ = true;
      return tally;
    }
  }

 private:
  // The largest gradient is 2^kBits units, give or take the slack, and must stay under 2^51.
  static constexpr int kBits = 41;
  static constexpr int kSlackBits = 8;

  // In `sums_`, each micro-batch's loss, weight and largest gradient follow the gradients, as the
  // bits of doubles. One member sets them, and the others add zeros.
  enum FigureIndex : uint8_t { kLoss, kWeight, kLargest, kFigures };

  std::span<int64_t> Gradients() { return std::span(sums_).first(engine_.gradient_count()); }
  std::span<int64_t, Ledger::kLimbs> Limbs() { return std::span(sums_).last<Ledger::kLimbs>(); }
  int64_t& Figure(int part, FigureIndex index) {
    return sums_[engine_.gradient_count() + int64_t{part} * kFigures + index];
  }

  void Split(const Batch& slice, std::span<const int64_t> positions) {
    own_.clear();
    for (int part = 0; part < parts_; ++part) {
      rows_.clear();
      for (int64_t row = 0; row < std::min(slice.rows(), std::ssize(positions)); ++row) {
        if ((positions[row] & (parts_ - 1)) == part) rows_.push_back(row);
      }
      if (rows_.empty()) continue;
      batches_[own_.size()].CopyRows(slice, rows_);
      own_.push_back(part);
    }
  }

  absl::Status Accumulate(int64_t pass, int exponent) {
    const int64_t zeroed = std::exchange(clean_, false) ? engine_.gradient_count() : 0;
    std::fill(sums_.begin() + zeroed, sums_.end(), 0);
    MUSTER_ASSIGN_OR_RETURN(
        const double largest,
        engine_.AccumulateExactly(std::span(batches_).first(own_.size()), pass, losses_,
                                  {Gradients(), std::ldexp(1.0, exponent)}));
    Ledger ledger;
    for (size_t i = 0; i < own_.size(); ++i) {
      Figure(own_[i], kLoss) = std::bit_cast<int64_t>(losses_[i]);
      Figure(own_[i], kWeight) = std::bit_cast<int64_t>(engine_.WeightOf(batches_[i], i));
      Figure(own_[i], kLargest) = std::bit_cast<int64_t>(largest);
      ledger.Add(batches_[i].ids);
    }
    ledger.ToLimbs(Limbs());
    return absl::OkStatus();
  }

  Engine& engine_;
  int parts_;
  std::vector<int> own_;  // The micro-batches in `batches_`.
  std::vector<int64_t> rows_;
  std::vector<Batch> batches_;
  std::vector<double> losses_;
  std::vector<int64_t> sums_;
  bool clean_ = true;  // Whether the gradients' part of `sums_` is zero.
};

}  // namespace

std::unique_ptr<GradientSum> MakeFloatSum(Engine& engine) {
  return std::make_unique<FloatSum>(engine);
}

std::unique_ptr<GradientSum> MakeExactSum(Engine& engine, int64_t batch_size) {
  return std::make_unique<ExactSum>(engine, MicroBatches(batch_size));
}

int MicroBatches(int64_t batch_size) {
  return static_cast<int>(std::clamp<uint64_t>(
      std::bit_ceil(static_cast<uint64_t>(batch_size) / 256), 4, Shards::kShards));
}

}  // namespace muster
