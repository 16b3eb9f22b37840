#include "engine/torch/kernel_choice.h"

#include "ATen/native/CPUBlas.h"

namespace muster {
namespace {

void AddPairedProduct(const GemmArgs& pairs) {
  at::native::cpublas::brgemm(pairs.m, pairs.n, int64_t{2} * pairs.k, 2 * pairs.a_stride,
                              pairs.b.stride, pairs.c.stride, /*add_C=*/true,
                              reinterpret_cast<const at::BFloat16*>(pairs.a),
                              reinterpret_cast<const at::BFloat16*>(pairs.b.data), pairs.c.data);
}

}  // namespace

void MultiplyWithOneDnn(const GemmArgs& product) {
  SupportedKernels().front().multiply_with(AddPairedProduct, product);
  // LibTorch remembers how it set AMX's tiles up, which other code on this thread may change.
  at::native::cpublas::brgemm_release();
}

const Kernels& ChooseKernels(EngineSettings& settings) {
  const Kernels& own = SupportedKernels().front();
  if (settings.precision == Precision::kFloat32 || own.has_fast_bf16) return own;
  if (at::native::cpublas::could_pack(at::kBFloat16)) {  // True only with AMX.
    static const Kernels kOnAmx = [](Kernels kernels) {
      kernels.multiply = MultiplyWithOneDnn;
      return kernels;
    }(own);
    return kOnAmx;
  }
  settings.precision = Precision::kFloat32;
  settings.notify("the model trains in float32, since bf16 would be slower on this processor");
  return own;
}

}  // namespace muster
