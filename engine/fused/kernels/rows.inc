// Kernels that move and add whole rows. Part of kernels.cc.

HWY_INLINE void AddRow(const float* a, const float* b, int width, float* out) {
  for (int64_t j = 0; j < width; j += kLanes) {
    hn::Store(hn::Add(hn::Load(kTag, a + j), hn::Load(kTag, b + j)), kTag, out + j);
  }
}

void GatherRows(const Lookup& lookup, const float* bias, Matrix out) {
  for (int row = 0; row < lookup.rows; ++row) {
    const int32_t* index = lookup.indexes + row * lookup.indexes_stride;
    const float* sum = bias;
    for (int i = 0; i < lookup.indexes_per_row; ++i, ++index) {
      if (*index < 0) continue;
      AddRow(sum, lookup.table.Row(*index), lookup.width, out.Row(row));
      sum = out.Row(row);
    }
    if (sum != bias) continue;
    for (int64_t j = 0; j < lookup.width; j += kLanes) {
      hn::Store(hn::Load(kTag, bias + j), kTag, out.Row(row) + j);
    }
  }
}

void ScatterRows(const Lookup& lookup, Matrix deltas) {
  for (int row = 0; row < lookup.rows; ++row) {
    const int32_t* index = lookup.indexes + row * lookup.indexes_stride;
    for (int i = 0; i < lookup.indexes_per_row; ++i, ++index) {
      if (*index < 0) continue;
      float* selected = lookup.table.Row(*index);
      AddRow(selected, deltas.Row(row), lookup.width, selected);
    }
  }
}

void AddRows(Matrix matrix, int rows, int width, float* sums) {
  int row = 0;
  for (; row + 4 <= rows; row += 4) {
    for (int64_t j = 0; j < width; j += kLanes) {
      const auto at = [&](int r) HWY_ATTR { return hn::Load(kTag, matrix.Row(row + r) + j); };
      const Vector four = hn::Add(hn::Add(at(0), at(1)), hn::Add(at(2), at(3)));
      hn::Store(hn::Add(hn::Load(kTag, sums + j), four), kTag, sums + j);
    }
  }
  for (; row < rows; ++row) AddRow(sums, matrix.Row(row), width, sums);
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

void Transpose(const float* from, int64_t stride, int rows, int columns, Matrix to) {
  // A band of kLineFloats rows fills whole cache lines of `to`.
  for (int band = 0; band < rows; band += kLineFloats) {
    int j = 0;
    for (; j + 4 <= columns; j += 4) {
      for (int64_t i = band; i < band + kLineFloats; i += kLanes) {
        TransposeFourColumns(from + i * stride + j, stride, {to.Row(j) + i, to.stride});
      }
    }
    for (; j < columns; ++j) {
      for (int i = band; i < band + kLineFloats; ++i) to.Row(j)[i] = from[i * stride + j];
    }
  }
}
