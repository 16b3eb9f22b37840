#include "worker/engine/user/fast_dropout.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "ATen/CPUGeneratorImpl.h"
#include "ATen/core/Tensor.h"
#include "ATen/ops/empty.h"
#include "torch/library.h"
#include "worker/engine/kernels/kernels.h"

namespace muster {
namespace {

at::Tensor& FillBernoulli(at::Tensor& self, double probability,
                          std::optional<at::Generator> given) {
  TORCH_CHECK(probability >= 0 && probability <= 1, "bernoulli_ needs p from 0 to 1, not ",
              probability);
  uint64_t key = 0;
  {
    auto* generator = at::get_generator_or_default<at::CPUGeneratorImpl>(
        std::move(given), at::detail::getDefaultCPUGenerator());
    const std::scoped_lock lock(generator->mutex_);
    key = generator->random64();
  }
  const auto dropped = static_cast<float>(1 - probability);
  if (dropped == 1) {
    self.zero_();
    return self;
  }
  DropoutMask mask(dropped, key, /*layer=*/0);
  mask.scale = 1;

  // The kernel works on whole cache lines.
  const int64_t size = (self.numel() + kLineFloats - 1) / kLineFloats * kLineFloats;
  const bool in_place =
      size == self.numel() && self.scalar_type() == at::kFloat &&
      self.is_non_overlapping_and_dense() &&
      reinterpret_cast<uintptr_t>(self.data_ptr()) % (kLineFloats * sizeof(float)) == 0;
  const at::Tensor all = in_place ? self : at::empty({size}, at::kFloat);
  constexpr int64_t kRun = 4096;
  for (int64_t first = 0; first < size; first += kRun) {
    const auto width = static_cast<int>(std::min(kRun, size - first));
    const auto id = static_cast<uint64_t>(first);
    float* const values = all.data_ptr<float>() + first;
    std::fill_n(values, width, 1.0F);
    SupportedKernels().front().drop(mask, &id, {.rows = 1, .width = width, .values = {values}});
  }
  return in_place ? self : self.copy_(all.narrow(0, 0, self.numel()).view(self.sizes()));
}

// LibTorch warns of any kernel that is replaced.
class Silence : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

void UseFastDropout() {
  static std::once_flag once;
  std::call_once(once, [] {
    Silence silence;
    const c10::WarningUtils::WarningHandlerGuard guard(&silence);
    static torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__,
                                  __LINE__);
    library.impl("bernoulli_.float", TORCH_FN(FillBernoulli));
  });
}

}  // namespace muster
