// The innermost loops of the matrix product (its micro-kernel). Part of kernels.cc.

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop a vector's attributes.

// A tile of c stays in registers while k runs: 12 of AVX2's 16, or 24 of AVX-512's 32.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int kPanelColumns = kTileVectors * kLanes;

// Calls `visit(row, vector)` for each place in a tile, unrolled so that its sums are registers.
template <int kRows, int kVectors, typename Visit>
HWY_INLINE void ForTile(const Visit& visit) {
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) visit(r, v);
  }
}

template <bool kPaired>
HWY_INLINE Vector AddProducts(Vector a, Vector b, Vector sum) {
  if constexpr (!kPaired) return hn::MulAdd(a, b, sum);
  Vector rest = hn::Zero(kTag);
  const Vector some = hn::ReorderWidenMulAccumulate(kTag, hn::BitCast(kPairTag, a),
                                                    hn::BitCast(kPairTag, b), sum, rest);
  return hn::RearrangeToOddPlusEven(some, rest);
}

template <int kRows, int kVectors, bool kPaired>
HWY_INLINE void MultiplyTile(const GemmArgs& p, int64_t row) {
  const auto place = [&](Matrix m, int r, int v) HWY_ATTR { return m.Row(row + r) + v * kLanes; };
  Vector sums[kRows][kVectors];
  const auto set_each = [&](const auto& value) HWY_ATTR {
    ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = value(r, v); });
  };
  if (const Matrix start = p.start; start.data != nullptr) {
    set_each([&](int r, int v) HWY_ATTR { return hn::LoadU(kTag, place(start, r, v)); });
  } else if (const float* own = p.row_start; own != nullptr) {
    set_each([&](int r, int) HWY_ATTR { return hn::Set(kTag, own[row + r]); });
  } else {
    set_each([](int, int) HWY_ATTR { return hn::Zero(kTag); });
  }

  const int64_t a_down = p.a_transposed ? 1 : p.a_stride;
  const int64_t a_across = p.a_transposed ? p.a_stride : 1;
  const int64_t b_stride = p.b.stride;
  const float* a = p.a + row * a_down;
  const float* b = p.b.data;
#pragma GCC unroll 2
  for (int left = p.k; left > 0; --left, a += a_across, b += b_stride) {
    set_each([&](int r, int v) HWY_ATTR {
      return AddProducts<kPaired>(hn::Set(kTag, a[r * a_down]), hn::LoadU(kTag, b + v * kLanes),
                                  sums[r][v]);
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

// Computes a panel, which is a product of at most kPanelColumns columns, from `row` down. Its k
// counts pairs if `kPaired`.
template <bool kPaired, int kVectors = kTileVectors, int kRows = kTileRows>
HWY_NOINLINE HWY_FLATTEN void MultiplyPanel(const GemmArgs& p, std::span<Lookahead> next,
                                            int64_t row = 0) {
  if constexpr (kVectors > 1 && kRows == kTileRows) {
    if (p.n <= (kVectors - 1) * kLanes) return MultiplyPanel<kPaired, kVectors - 1>(p, next);
  }
  for (; row + kRows <= p.m; row += kRows) {
    // Six rows and one more go as four and three, since a tile of one row is slow.
    if (kRows > 4 && p.m - row > kRows && p.m - row <= kRows + 2) break;
    for (Lookahead& part : next) part.Advance();
    MultiplyTile<kRows, kVectors, kPaired>(p, row);
  }
  if constexpr (kRows > 1) {
    if (row < p.m) MultiplyPanel<kPaired, kVectors, kRows - 1>(p, next, row);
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
