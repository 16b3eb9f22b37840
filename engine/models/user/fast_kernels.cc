#include "engine/models/user/fast_kernels.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "ATen/CPUGeneratorImpl.h"
#include "ATen/Parallel.h"
#include "ATen/core/Tensor.h"
#include "ATen/ops/addmm_cpu_dispatch.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/mm_cpu_dispatch.h"
#include "engine/fused/parallel.h"
#include "torch/library.h"

namespace muster {
namespace {

at::Tensor& FillBernoulli(at::Tensor& self, double probability,
                          // NOLINTNEXTLINE(performance-unnecessary-value-param): LibTorch's type.
                          std::optional<at::Generator> given) {
  TORCH_CHECK(probability >= 0 && probability <= 1, "bernoulli_ needs p from 0 to 1, not ",
              probability);
  uint64_t key = 0;
  {
    auto* generator = at::get_generator_or_default<at::CPUGeneratorImpl>(
        given, at::detail::getDefaultCPUGenerator());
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

bool IsFactor(const at::Tensor& matrix) {
  return matrix.scalar_type() == at::kFloat && matrix.dim() == 2 && matrix.numel() > 0 &&
         std::ranges::max(matrix.sizes()) < INT32_MAX / 2 &&
         (matrix.stride(0) == 1 || matrix.stride(1) == 1);
}

bool CanMultiply(const at::Tensor& a, const at::Tensor& b) {
  return IsFactor(a) && IsFactor(b) && a.size(1) == b.size(0) && b.size(1) % kLineFloats == 0;
}

at::Tensor Multiply(const at::Tensor& a, const at::Tensor& b, const float* bias) {
  const auto transposed = [](const at::Tensor& matrix) { return matrix.stride(1) != 1; };
  const auto stride = [&](const at::Tensor& matrix) {
    return matrix.stride(transposed(matrix) ? 1 : 0);
  };
  at::Tensor c = at::empty({a.size(0), b.size(1)}, at::kFloat);
  MultiplyInParallel(SupportedKernels().front(),
                     {.m = static_cast<int>(a.size(0)),
                      .n = static_cast<int>(b.size(1)),
                      .k = static_cast<int>(a.size(1)),
                      .a = a.const_data_ptr<float>(),
                      .a_stride = stride(a),
                      .a_transposed = transposed(a),
                      .b = {const_cast<float*>(b.const_data_ptr<float>()), stride(b)},
                      .b_transposed = transposed(b),
                      .c = {c.data_ptr<float>(), b.size(1)},
                      .start = {const_cast<float*>(bias), 0}},
                     at::in_parallel_region() ? 1 : at::get_num_threads());
  return c;
}

at::Tensor Mm(const at::Tensor& a, const at::Tensor& b) {
  return CanMultiply(a, b) ? Multiply(a, b, nullptr) : at::cpu::mm(a, b);
}

at::Tensor Addmm(const at::Tensor& bias, const at::Tensor& a, const at::Tensor& b,
                 const at::Scalar& beta, const at::Scalar& alpha) {
  const bool linear = CanMultiply(a, b) && beta.equal(1) && alpha.equal(1) &&
                      bias.scalar_type() == at::kFloat && bias.dim() == 1 &&
                      bias.size(0) == b.size(1) && bias.is_contiguous();
  return linear ? Multiply(a, b, bias.const_data_ptr<float>())
                : at::cpu::addmm(bias, a, b, beta, alpha);
}

// LibTorch warns of any kernel that is replaced.
class Silence : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

FastKernels::FastKernels()
    : library_(std::make_unique<torch::Library>(torch::Library::IMPL, "aten", c10::DispatchKey::CPU,
                                                __FILE__, __LINE__)) {
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  library_->impl("bernoulli_.float", TORCH_FN(FillBernoulli));
#ifdef __x86_64__
  if (!__builtin_cpu_is("amd")) return;
  library_->impl("mm", TORCH_FN(Mm));
  library_->impl("addmm", TORCH_FN(Addmm));
#endif
}

FastKernels::~FastKernels() = default;

}  // namespace muster
