#include "engine/group/exchange.h"

#include <utility>
#include <vector>

#include "core/base/status.h"
#include "engine/api/torch_guard.h"
#include "engine/group/c10d_parts.h"
#include "engine/group/low_rank_sum.h"

namespace muster {
namespace {

class Exchange : public TensorCollective {
 public:
  Exchange(Collective& group, ExchangeConfig config, std::function<int64_t()> step,
           ExchangedBytes& bytes)
      : group_(group),
        config_(std::move(config)),
        step_(std::move(step)),
        bytes_(bytes),
        low_rank_(config_.rank, config_.threads) {}

  int rank() const override { return group_.rank(); }
  int size() const override { return group_.size(); }
  absl::Status Sum(std::span<double> values) override { return group_.Sum(values); }
  absl::Status Sum(std::span<int64_t> values) override { return group_.Sum(values); }
  absl::Status Broadcast(std::string& bytes, int root) override {
    return group_.Broadcast(bytes, root);
  }

  void BeginSum(const at::Tensor& gradients, const GradientLayout& layout) override {
    using Type = ExchangeConfig::Type;
    if (layout.exact || step_() < config_.exact_steps) {
      group_.BeginSum(gradients, layout);
    } else if (config_.type == Type::kLowRank) {
      Count(gradients, layout, compressed_);
      low_rank_.Add(gradients, layout);
    } else if (config_.type == Type::kBf16) {
      BeginRounded(gradients);
    } else {
      Count(gradients, layout, bytes_);
      group_.BeginSum(gradients, layout);
    }
  }

  absl::Status Sum(std::span<float> values, std::span<float> tally) override {
    bytes_.other += static_cast<int64_t>(values.size_bytes());
    return GuardTorch([&] {
      if (low_rank_.has_begun()) {
        if (!std::exchange(checked_, true)) NoteSmallSaving();
        return low_rank_.Finish(group_, values, tally);
      }
      MUSTER_RETURN_IF_ERROR(group_.Sum(values, tally));
      for (const Rounded& part : std::span(rounded_).first(std::exchange(begun_, 0)))
        part.gradients.copy_(part.copy);
      return absl::OkStatus();
    });
  }

 private:
  struct Rounded {
    at::Tensor gradients;
    at::Tensor copy;  // In bf16.
  };

  void Count(const at::Tensor& gradients, const GradientLayout& layout,
             ExchangedBytes& sums) const {
    sums.exact += gradients.numel() * int64_t{sizeof(float)};
    sums.at_low_rank += low_rank_.FloatsFor(gradients.numel(), layout) * int64_t{sizeof(float)};
  }

  void NoteSmallSaving() const {
    if (rank() != 0 || 2 * compressed_.at_low_rank <= compressed_.exact) return;
    config_.notify(absl::StrCat(
        "train.exchange: low_rank still sends ", 100 * compressed_.at_low_rank / compressed_.exact,
        "% of the bytes, since few matrices are large enough for a rank of ", config_.rank,
        ". Lower the rank, or use bf16."));
  }

  void BeginRounded(const at::Tensor& gradients) {
    if (begun_ == rounded_.size()) {
      rounded_.push_back({.copy = gradients.new_empty(gradients.sizes(),
                                                      gradients.options().dtype(at::kBFloat16))});
    }
    Rounded& part = rounded_[begun_];
    part.gradients = gradients;
    group_.BeginSum(part.copy.copy_(gradients), {});
    ++begun_;
  }

  Collective& group_;
  ExchangeConfig config_;
  std::function<int64_t()> step_;
  ExchangedBytes& bytes_;
  LowRankSum low_rank_;
  ExchangedBytes compressed_;  // Of the steps at a low rank.
  bool checked_ = false;       // Whether NoteSmallSaving has had its turn.
  std::vector<Rounded> rounded_;
  size_t begun_ = 0;  // How many of `rounded_` this step has begun.
};

}  // namespace

std::unique_ptr<Collective> MakeExchange(Collective& group, const ExchangeConfig& config,
                                         std::function<int64_t()> step, ExchangedBytes& bytes) {
  return std::make_unique<Exchange>(group, config, std::move(step), bytes);
}

}  // namespace muster
