// The matrix product (GEMM). Part of kernels.cc.

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop a vector's attributes.

// A tile of c stays in registers while k runs: 12 of AVX2's 16, or 24 of AVX-512's 32.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;

// Calls `visit(row, vector)` for each place in a tile, unrolled so that its sums are registers.
template <int kRows, int kVectors, typename Visit>
HWY_INLINE void ForTile(const Visit& visit) {
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) visit(r, v);
  }
}

template <int kRows, int kVectors, bool kTransposed>
HWY_INLINE void MultiplyTile(const GemmArgs& p, int64_t row, int64_t column) {
  const auto place = [&](Matrix m, int r, int v)
                         HWY_ATTR { return m.Row(row + r) + column + v * kLanes; };
  Vector sums[kRows][kVectors];
  const auto set_each = [&](const auto& value) HWY_ATTR {
    ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = value(r, v); });
  };
  if (const Matrix start = p.start; start.data != nullptr) {
    set_each([&](int r, int v) HWY_ATTR { return hn::Load(kTag, place(start, r, v)); });
  } else if (const float* own = p.row_start; own != nullptr) {
    set_each([&](int r, int) HWY_ATTR { return hn::Set(kTag, own[row + r]); });
  } else {
    set_each([](int, int) HWY_ATTR { return hn::Zero(kTag); });
  }

  const int64_t a_down = kTransposed ? 1 : p.a_stride;
  const int64_t a_across = kTransposed ? p.a_stride : 1;
  const int64_t b_stride = p.b.stride;
  const float* a = p.a + row * a_down;
  const float* b = p.b.data + column;
#pragma GCC unroll 2
  for (int left = p.k; left > 0; --left, a += a_across, b += b_stride) {
    set_each([&](int r, int v) HWY_ATTR {
      return hn::MulAdd(hn::Set(kTag, a[r * a_down]), hn::Load(kTag, b + v * kLanes), sums[r][v]);
    });
  }

  const Matrix gate = p.gate;
  switch (p.finish) {
    case GemmArgs::Finish::kNone:
      break;
    case GemmArgs::Finish::kRelu:
      // Unlike Max, this lets a NaN through to the loss.
      set_each([&](int r, int v) HWY_ATTR {
        return hn::IfThenZeroElse(hn::Lt(sums[r][v], hn::Zero(kTag)), sums[r][v]);
      });
      break;
    case GemmArgs::Finish::kWherePositive:
      set_each([&](int r, int v) HWY_ATTR {
        return hn::IfThenElseZero(hn::Gt(hn::Load(kTag, place(gate, r, v)), hn::Zero(kTag)),
                                  hn::Mul(sums[r][v], hn::Set(kTag, p.gate_scale)));
      });
      break;
    case GemmArgs::Finish::kTimesGate:
      set_each([&](int r, int v)
                   HWY_ATTR { return hn::Mul(sums[r][v], hn::Load(kTag, place(gate, r, v))); });
      break;
  }
  const Matrix c = p.c;
  ForTile<kRows, kVectors>([&](int r, int v)
                               HWY_ATTR { hn::Store(sums[r][v], kTag, place(c, r, v)); });
}

// Computes a panel of c's columns from `row` down. Its part of b stays in the first-level cache.
template <int kRows, int kVectors, bool kTransposed>
HWY_FLATTEN void MultiplyPanel(const GemmArgs& p, int64_t row, int64_t column) {
  for (; row + kRows <= p.m; row += kRows)
    MultiplyTile<kRows, kVectors, kTransposed>(p, row, column);
  if constexpr (kRows > 1) {
    if (row < p.m) MultiplyPanel<kRows - 1, kVectors, kTransposed>(p, row, column);
  }
}

template <int kVectors, bool kTransposed>
void MultiplyFrom(const GemmArgs& p, int64_t column) {
  for (; column + (kVectors - 1) * kLanes < p.n; column += kVectors * kLanes) {
    // A panel of one vector is slow, so five go as three and two.
    if (kVectors == 4 && (p.n - column + kLanes - 1) / kLanes == 5) break;
    MultiplyPanel<kTileRows, kVectors, kTransposed>(p, 0, column);
  }
  if constexpr (kVectors > 1) MultiplyFrom<kVectors - 1, kTransposed>(p, column);
}

void Multiply(const GemmArgs& product) {
  if (product.a_transposed) {
    MultiplyFrom<kTileVectors, true>(product, 0);
  } else {
    MultiplyFrom<kTileVectors, false>(product, 0);
  }
}

HWY_FLATTEN double SpinFma(int64_t rounds) {
  // Volatile, so that the compiler can neither work the sums out nor drop them.
  volatile float opaque = 0.5F;
  const Vector half = hn::Set(kTag, opaque);
  Vector sums[kTileRows][kTileVectors];
  const auto each = [](const auto& visit) HWY_ATTR { ForTile<kTileRows, kTileVectors>(visit); };
  each([&](int r, int v) HWY_ATTR { sums[r][v] = hn::Set(kTag, opaque); });
  for (int64_t round = 0; round < rounds; ++round) {
    each([&](int r, int v) HWY_ATTR { sums[r][v] = hn::MulAdd(sums[r][v], half, half); });
  }
  each([&](int r, int v) HWY_ATTR { opaque = hn::ReduceSum(kTag, sums[r][v]); });
  return 2.0 * kTileRows * kTileVectors * kLanes * static_cast<double>(rounds);
}

// NOLINTEND(modernize-avoid-c-arrays)
