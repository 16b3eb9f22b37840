// Copies of a product's factors in the forms that its tiles read. Part of kernels.cc.
//
// In bf16, two values that are neighbours along k take the place of one float, as a *pair*.

constexpr hn::Repartition<hwy::bfloat16_t, Tag> kPairTag;

// The floats or pairs that `count` values along k become.
template <bool kPaired>
constexpr int Packed(int count) {
  return kPaired ? (count + 1) / 2 : count;
}

// A vector whose blocks of four floats come from every fourth row.
template <typename D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) <= 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + hn::MaxLanes(half) * stride, stride),
                       LoadBlocks(half, from, stride));
  }
}

// Transposes four columns of kLanes rows. Each column becomes one vector of `to`.
HWY_INLINE void TransposeFourColumns(const float* from, int64_t stride, Matrix to) {
  const auto row = [&](int r) HWY_ATTR { return LoadBlocks(kTag, from + r * stride, stride); };
  const Vector left_of_0_2 = hn::InterleaveLower(kTag, row(0), row(2));
  const Vector left_of_1_3 = hn::InterleaveLower(kTag, row(1), row(3));
  const Vector right_of_0_2 = hn::InterleaveUpper(kTag, row(0), row(2));
  const Vector right_of_1_3 = hn::InterleaveUpper(kTag, row(1), row(3));
  hn::Store(hn::InterleaveLower(kTag, left_of_0_2, left_of_1_3), kTag, to.Row(0));
  hn::Store(hn::InterleaveUpper(kTag, left_of_0_2, left_of_1_3), kTag, to.Row(1));
  hn::Store(hn::InterleaveLower(kTag, right_of_0_2, right_of_1_3), kTag, to.Row(2));
  hn::Store(hn::InterleaveUpper(kTag, right_of_0_2, right_of_1_3), kTag, to.Row(3));
}

// Transposes kLanes rows.
HWY_INLINE void TransposeBand(const float* from, int64_t stride, int columns, Matrix to) {
  int j = 0;
  for (; j + 4 <= columns; j += 4) TransposeFourColumns(from + j, stride, {to.Row(j), to.stride});
  for (; j < columns; ++j) {
    for (int i = 0; i < kLanes; ++i) to.Row(j)[i] = from[i * stride + j];
  }
}

void Transpose(const float* from, int64_t stride, int rows, int columns, Matrix to) {
  for (int64_t row = 0; row < rows; row += kLanes)
    TransposeBand(from + row * stride, stride, columns, {to.data + row, to.stride});
}

// A part of a factor as it lies in memory, which needs no alignment or padding.
struct Stored {
  const float* data;
  int64_t stride;
  int rows;
  int width;
};

// Calls `visit(load, column)` at every `kStep` columns of a row. `load(row, column)` gives a vector
// of a row of this width, with zeros past its end.
template <int kStep, typename Visit>
HWY_INLINE void AlongRow(int64_t width, const Visit& visit) {
  int64_t j = 0;
#pragma GCC unroll 2
  for (; j + kStep <= width; j += kStep)
    visit([](const float* row, int64_t at) HWY_ATTR { return hn::LoadU(kTag, row + at); }, j);
  if (j == width) return;
  visit([width](const float* row, int64_t at)
            HWY_ATTR { return hn::LoadN(kTag, row + at, std::max<int64_t>(0, width - at)); },
        j);
}

// Packs a part in which k runs along the rows.
template <bool kPaired>
HWY_NOINLINE HWY_FLATTEN void PackAcross(const Stored part, const Matrix packed) {
  const float* from = part.data;
  float* to = packed.data;
  for (int row = 0; row < part.rows; ++row, from += part.stride, to += packed.stride) {
    AlongRow<kPaired ? 2 * kLanes : kLanes>(part.width, [=](const auto& load, int64_t j) HWY_ATTR {
      if constexpr (kPaired) {
        const auto pairs = hn::OrderedDemote2To(kPairTag, load(from, j), load(from, j + kLanes));
        hn::Store(hn::BitCast(kTag, pairs), kTag, to + (j >> 1));
      } else {
        hn::Store(load(from, j), kTag, to + j);
      }
    });
  }
}

// Packs a part in which k runs down the columns.
template <bool kPaired>
HWY_NOINLINE HWY_FLATTEN void PackDown(const Stored part, const Matrix packed) {
  if constexpr (!kPaired) return PackAcross<false>(part, packed);
  const hn::RebindToUnsigned<decltype(kPairTag)> d;
  const auto place = hn::Iota(d, 0);
  const auto interleaving = hn::IndicesFromVec(
      d, hn::MulAdd(hn::And(place, hn::Set(d, 1)), hn::Set(d, kLanes), hn::ShiftRight<1>(place)));
  const auto pairs = [=](Vector first, Vector second) HWY_ATTR {
    const auto both = hn::BitCast(d, hn::OrderedDemote2To(kPairTag, first, second));
    return hn::BitCast(kTag, hn::TableLookupLanes(both, interleaving));
  };
  const float* from = part.data;
  float* to = packed.data;
  for (int left = part.rows; left > 1; left -= 2, from += 2 * part.stride, to += packed.stride) {
    AlongRow<kLanes>(part.width, [=](const auto& load, int64_t j) HWY_ATTR {
      hn::Store(pairs(load(from, j), load(from + part.stride, j)), kTag, to + j);
    });
  }
  if (part.rows % 2 == 0) return;
  AlongRow<kLanes>(part.width, [=](const auto& load, int64_t j) HWY_ATTR {
    hn::Store(pairs(load(from, j), hn::Zero(kTag)), kTag, to + j);
  });
}

// Packs a part in which k runs along the rows, so that it runs down the columns of `to`. `band` has
// room for kLanes packed rows.
template <bool kPaired>
HWY_NOINLINE void PackTurned(Stored from, Matrix band, Matrix to) {
  for (int row = 0; row < from.rows; row += kLanes) {
    Stored some = {from.data + row * from.stride, from.stride,
                   std::min<int>(kLanes, from.rows - row), from.width};
    if (kPaired || some.rows < kLanes) {
      PackAcross<kPaired>(some, band);
      for (int rest = some.rows; rest < kLanes; ++rest)
        std::fill_n(band.Row(rest), Packed<kPaired>(from.width), 0);
      some.data = band.data;
      some.stride = band.stride;
    }
    TransposeBand(some.data, some.stride, Packed<kPaired>(from.width), {to.data + row, to.stride});
  }
}

// Prefetches a part of a matrix into the second-level cache, a few rows at each call, so that the
// waits for memory overlap with arithmetic.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(Stored part, int calls) : left_(part), rows_(part.rows / calls + 1) {}

  HWY_INLINE void Advance() {
    for (int i = 0; i < rows_ && left_.rows > 0; ++i, --left_.rows, left_.data += left_.stride) {
      for (int j = 0; j < left_.width; j += kLineFloats) __builtin_prefetch(left_.data + j, 0, 2);
    }
  }

 private:
  Stored left_{};
  int rows_ = 0;
};
