#include "engine/fused/kernels/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "core/base/range.h"
#include "engine/fused/kernels/float_buffer.h"
#include "engine/fused/kernels/number_loss.h"

// Keep AVX-512 with and without AMD's bf16, AVX2, and each architecture's baseline. SVE's vectors
// cannot be array elements.
#define HWY_DISABLED_TARGETS \
  (HWY_AVX10_2 | HWY_AVX3_SPR | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | HWY_ALL_SVE | HWY_NEON_BF16)

// Highway includes this file again for each instruction set, and the order matters.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/fused/kernels/kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace muster::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag kTag;
constexpr int64_t kLanes = hn::MaxLanes(kTag);

#include "engine/fused/kernels/packing.inc"
#include "engine/fused/kernels/tiles.inc"
#include "engine/fused/kernels/gemm.inc"
#include "engine/fused/kernels/rows.inc"
#include "engine/fused/kernels/units.inc"
#include "engine/fused/kernels/cells.inc"
#include "engine/fused/kernels/draws.inc"
#include "engine/fused/kernels/loss.inc"
#include "engine/fused/kernels/numbers.inc"
#include "engine/fused/kernels/optimizer.inc"
#include "engine/fused/kernels/fixed_point.inc"
#include "engine/fused/kernels/low_rank.inc"
// clang-format on

constexpr Kernels kKernels = {
    .name = kLanes == 16             ? "avx512"
            : HWY_TARGET == HWY_AVX2 ? "avx2"
                                     : "baseline",
    // Highway takes this target on AMD's processors alone. Intel's vdpbf16ps is slower than
    // float32.
    .has_fast_bf16 = HWY_TARGET == HWY_AVX3_ZEN4,
    .multiply = Multiply,
    .multiply_with = MultiplyWith,
    .gather_rows = GatherRows,
    .scatter_rows = ScatterRows,
    .add_rows = AddRows,
    .transpose = Transpose,
    .activate = Activate,
    .unbend = Unbend,
    .embed_numbers = EmbedNumbers,
    .differentiate_numbers = DifferentiateNumbers,
    .drop = Drop,
    .differentiate_loss = DifferentiateLoss,
    .differentiate_quantiles = DifferentiateQuantiles,
    .cell_forward = CellForward,
    .cell_backward = CellBackward,
    .add_lanes = AddLanes,
    .drop_lanes = DropLanes,
    .draw = DrawPoints,
    .drain = Drain,
    .sum_of_squares = SumOfSquares,
    .optimize = Optimize,
    .average = Average,
    .drain_fixed = DrainFixed,
    .take_fixed = TakeFixed,
    .project_rows = ProjectRows,
    .project_columns = ProjectColumns,
    .expand = Expand,
    .spin_fma = SpinFma,
};

}  // namespace
}  // namespace muster::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace muster {

std::span<const Kernels> SupportedKernels() {
  static const std::vector<Kernels> kSupported = [] {
    std::vector<Kernels> supported;
    // A better target has a lower bit.
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      const Kernels* kernels = nullptr;
#define MUSTER_TAKE_IF_TARGET(TARGET, NAMESPACE) \
  if (target == (TARGET)) kernels = &NAMESPACE::kKernels;
      HWY_VISIT_TARGETS(MUSTER_TAKE_IF_TARGET)
      if (kernels != nullptr) supported.push_back(*kernels);
    }
    return supported;
  }();
  return kSupported;
}

}  // namespace muster
#endif
