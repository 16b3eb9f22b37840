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

// Calls `visit.operator()<kCount>(first)` on groups that together cover `count` rows. A vector of
// one factor then serves several rows of the other.
template <typename Visit>
HWY_INLINE void InFours(int64_t count, const Visit& visit) {
  int64_t first = 0;
  for (; first + 4 <= count; first += 4) visit.template operator()<4>(first);
  for (; first < count; ++first) visit.template operator()<1>(first);
}

HWY_FLATTEN void ProjectRows(const LowRankArgs& matrix) {
  const LowRankArgs m = matrix;  // A copy, which the stores below cannot alias.
  InFours(m.rows, [&]<int kRows>(int64_t row) HWY_ATTR {
    InFours(m.rank, [&]<int kRanks>(int64_t rank) HWY_ATTR {
      Vector sums[kRows][kRanks];
      ForTile<kRows, kRanks>([&](int i, int r) HWY_ATTR { sums[i][r] = hn::Zero(kTag); });
      ForColumns(m.columns, [&](const auto& load, const auto& /*store*/) HWY_ATTR {
        ForTile<kRows, kRanks>([&](int i, int r) HWY_ATTR {
          sums[i][r] =
              hn::MulAdd(load(m.gradients.Row(row + i)), load(m.right.Row(rank + r)), sums[i][r]);
        });
      });
      ForTile<kRows, kRanks>([&](int i, int r) HWY_ATTR {
        m.left.Row(rank + r)[row + i] = hn::ReduceSum(kTag, sums[i][r]);
      });
    });
  });
}

HWY_FLATTEN void ProjectColumns(const LowRankArgs& matrix) {
  const LowRankArgs m = matrix;
  const Vector weight = hn::Set(kTag, m.weight);
  InFours(m.rows, [&]<int kRows>(int64_t row) HWY_ATTR {
    ForColumns(m.columns, [&](const auto& load, const auto& store) HWY_ATTR {
      Vector sums[kRows];
      Each<kRows>([&](int i) HWY_ATTR {
        sums[i] = hn::MulAdd(load(m.error.Row(row + i)), weight, load(m.gradients.Row(row + i)));
      });
      for (int r = 0; r < m.rank; ++r) {
        Vector right = load(m.right.Row(r));
        Each<kRows>([&](int i) HWY_ATTR {
          right = hn::MulAdd(hn::Set(kTag, m.left.Row(r)[row + i]), sums[i], right);
        });
        store(right, m.right.Row(r));
      }
    });
  });
}

HWY_FLATTEN void Expand(const LowRankArgs& matrix) {
  const LowRankArgs m = matrix;
  const Vector share = hn::Set(kTag, m.share);
  const Vector per_weight = hn::Set(kTag, 1 / m.weight);
  InFours(m.rows, [&]<int kRows>(int64_t row) HWY_ATTR {
    ForColumns(m.columns, [&](const auto& load, const auto& store) HWY_ATTR {
      Vector values[kRows];
      Vector errors[kRows];
      Each<kRows>([&](int i) HWY_ATTR { values[i] = hn::Zero(kTag); });
      for (int r = 0; r < m.rank; ++r) {
        const Vector right = load(m.right.Row(r));
        Each<kRows>([&](int i) HWY_ATTR {
          values[i] = PlusProduct(hn::Set(kTag, m.left.Row(r)[row + i]), right, values[i]);
        });
      }
      Each<kRows>([&](int i) HWY_ATTR {
        const Vector missed = hn::NegMulAdd(share, values[i], load(m.gradients.Row(row + i)));
        errors[i] = hn::MulAdd(missed, per_weight, load(m.error.Row(row + i)));
      });
      Each<kRows>([&](int i) HWY_ATTR {
        store(errors[i], m.error.Row(row + i));
        store(values[i], m.gradients.Row(row + i));
      });
    });
  });
}

// NOLINTEND(modernize-avoid-c-arrays)
