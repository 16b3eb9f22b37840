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
