// The passes over a matrix that a low-rank exchange makes. Part of kernels.cc.

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop a vector's attributes.

// Calls `visit(load, store)` on each vector of a row. Both take the start of a row of this width.
template <typename Visit>
HWY_INLINE void ForColumns(int64_t columns, const Visit& visit) {
  int64_t j = 0;
  for (; j + kLanes <= columns; j += kLanes) {
    visit([j](const float* row) HWY_ATTR { return hn::LoadU(kTag, row + j); },
          [j](Vector value, float* row) HWY_ATTR { hn::StoreU(value, kTag, row + j); });
  }
  if (j == columns) return;
  visit([=](const float* row) HWY_ATTR { return hn::LoadN(kTag, row + j, columns - j); },
        [=](Vector value, float* row) HWY_ATTR { hn::StoreN(value, kTag, row + j, columns - j); });
}

// Calls `visit.operator()<kGroup>(first)` on groups of the factors' rows that together cover them.
template <typename Visit>
HWY_INLINE void ForRanks(int rank, const Visit& visit) {
  int first = 0;
  for (; first + 4 <= rank; first += 4) visit.template operator()<4>(first);
  for (; first < rank; ++first) visit.template operator()<1>(first);
}

HWY_FLATTEN void ProjectRows(const LowRankArgs& matrix) {
  const LowRankArgs m = matrix;  // A copy, which the stores below cannot alias.
  for (int64_t row = 0; row < m.rows; ++row) {
    ForRanks(m.rank, [&]<int kGroup>(int first) HWY_ATTR {
      Vector sums[2][kGroup];
      Each<kGroup>([&](int r) HWY_ATTR { sums[0][r] = sums[1][r] = hn::Zero(kTag); });
      ForColumns(m.columns, [&](const auto& load, const auto& /*store*/) HWY_ATTR {
        Each<kGroup>([&](int r) HWY_ATTR {
          const Vector right = load(m.right.Row(first + r));
          sums[0][r] = hn::MulAdd(load(m.gradients.Row(row)), right, sums[0][r]);
          sums[1][r] = hn::MulAdd(load(m.error.Row(row)), right, sums[1][r]);
        });
      });
      Each<kGroup>([&](int r) HWY_ATTR {
        m.left.Row(first + r)[row] = hn::ReduceSum(kTag, sums[0][r]);
        m.left_of_error.Row(first + r)[row] = hn::ReduceSum(kTag, sums[1][r]);
      });
    });
  }
}

HWY_FLATTEN void ProjectColumns(const LowRankArgs& matrix) {
  const LowRankArgs m = matrix;
  const Vector weight = hn::Set(kTag, m.weight);
  for (int64_t row = 0; row < m.rows; ++row) {
    ForRanks(m.rank, [&]<int kGroup>(int first) HWY_ATTR {
      Vector left[kGroup];
      Each<kGroup>([&](int r) HWY_ATTR { left[r] = hn::Set(kTag, m.left.Row(first + r)[row]); });
      ForColumns(m.columns, [&](const auto& load, const auto& store) HWY_ATTR {
        const Vector sum = hn::MulAdd(load(m.error.Row(row)), weight, load(m.gradients.Row(row)));
        Each<kGroup>([&](int r) HWY_ATTR {
          store(hn::MulAdd(left[r], sum, load(m.right.Row(first + r))), m.right.Row(first + r));
        });
      });
    });
  }
}

HWY_FLATTEN void Expand(const LowRankArgs& matrix) {
  const LowRankArgs m = matrix;
  const Vector share = hn::Set(kTag, m.share);
  const Vector per_weight = hn::Set(kTag, 1 / m.weight);
  for (int64_t row = 0; row < m.rows; ++row) {
    ForColumns(m.columns, [&](const auto& load, const auto& store) HWY_ATTR {
      Vector value = hn::Zero(kTag);
      ForRanks(m.rank, [&]<int kGroup>(int first) HWY_ATTR {
        Each<kGroup>([&](int r) HWY_ATTR {
          value = PlusProduct(hn::Set(kTag, m.left.Row(first + r)[row]),
                              load(m.right.Row(first + r)), value);
        });
      });
      const Vector missed = hn::NegMulAdd(share, value, load(m.gradients.Row(row)));
      store(hn::MulAdd(missed, per_weight, load(m.error.Row(row))), m.error.Row(row));
      store(value, m.gradients.Row(row));
    });
  }
}

// NOLINTEND(modernize-avoid-c-arrays)
