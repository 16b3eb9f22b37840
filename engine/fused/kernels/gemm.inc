// The matrix product (GEMM), cut into blocks that stay in cache. Part of kernels.cc.

// A block of a stays in the second-level cache while the panels of b pass it. The depth counts
// floats or pairs.
constexpr int kBlockRows = 44 * kTileRows;
constexpr int kBlockDepth = 256;
constexpr int kBlockColumns = 512;
// A matrix with more values than this is taken to be in main memory, and is prefetched.
constexpr int64_t kCachedFloats = 1 << 17;

// One thread's room for packed factors, and for sums that await the rest of k.
class GemmMemory {
 public:
  static const GemmMemory& OfThisThread() {
    thread_local const GemmMemory memory;
    return memory;
  }

  float* a() const { return floats_.data(); }
  float* turned_a() const { return a() + kFactorFloats; }
  Matrix band() const { return {turned_a() + kFactorFloats, kBandStride}; }
  Matrix b() const { return {band().Row(kLanes), kPanelColumns}; }
  Matrix SumsOf(int64_t panel) const {
    return {b().Row(kBlockDepth + panel * kBlockRows), kPanelColumns};
  }

 private:
  static constexpr int64_t kBandStride = kBlockDepth + kLineFloats;
  static constexpr int64_t kFactorFloats = (kBlockRows + 2 * kLineFloats) * kBandStride;

  FloatBuffer floats_{2 * kFactorFloats + kLanes * kBandStride +
                      int64_t{kBlockDepth} * kPanelColumns + int64_t{kBlockRows} * kBlockColumns};
};

// Returns the size of the equal parts, of at most `most` and a multiple of `unit`, that cover
// `all`.
inline int PartSize(int all, int most, int unit) {
  if (all <= most) return std::max(all, 1);
  const int parts = (all + most - 1) / most;
  return (all + parts * unit - 1) / (parts * unit) * unit;
}

// Computes one product. It packs a factor where that pays: to round it, to transpose it, or to
// gather rows that lie far apart.
template <bool kPaired>
class BlockedProduct {
 public:
  // `library`, if given, stands in for the tiles.
  BlockedProduct(const GemmArgs& whole, PairedProduct library) : whole_(whole), library_(library) {}

  void Run() const {
    const int rows = PartSize(whole_.m, kBlockRows, kTileRows);
    // Without sums to keep, one block of a serves all the columns.
    const int columns = whole_.k > depth_ ? kBlockColumns : whole_.n;
    for (int row = 0; row < whole_.m; row += rows) {
      for (int column = 0; column < whole_.n; column += columns) {
        for (int depth = 0; depth < std::max(whole_.k, 1); depth += depth_) {
          MultiplyBlock({row, std::min(whole_.m, row + rows)},
                        {column, std::min(whole_.n, column + columns)}, depth);
        }
      }
    }
  }

 private:
  int DepthFrom(int depth) const { return std::min(depth_, whole_.k - depth); }

  // The panel of b from `depth` and `column` on. It is empty past b's last column.
  Stored PanelOfB(int depth, int64_t column, int width) const {
    const Matrix b = whole_.b;
    if (whole_.b_transposed) return {b.Row(column) + depth, b.stride, width, DepthFrom(depth)};
    return {b.Row(depth) + column, b.stride, DepthFrom(depth), width};
  }

  // Narrow panels are slow, so five or six vectors go as three and the rest.
  static int PanelWidth(int64_t left) {
    const bool halves = kTileVectors == 4 && left > 4 * kLanes && left <= 6 * kLanes;
    return static_cast<int>(std::min<int64_t>(left, halves ? 3 * kLanes : kPanelColumns));
  }

  // Returns a product that has the block of a, ready for the tiles.
  GemmArgs WithBlockOfA(Range rows, int depth) const {
    GemmArgs block = whole_;
    block.m = static_cast<int>(rows.size());
    block.k = Packed<kPaired>(DepthFrom(depth));
    const int64_t stride = whole_.a_stride;
    Matrix packed{memory_.a()};
    if (whole_.a_transposed) {
      block.a += depth * stride + rows.begin;
      if (!kPaired && (stride <= kNearStride || whole_.n <= kPanelColumns)) return block;
      packed.stride = StrideFor(block.m);
      PackDown<kPaired>({block.a, stride, DepthFrom(depth), block.m}, packed);
    } else {
      block.a += rows.begin * stride + depth;
      if (!kPaired) return block;
      packed.stride = StrideFor(block.k);
      PackAcross<kPaired>({block.a, stride, block.m, DepthFrom(depth)}, packed);
    }
    if (library_ != nullptr) packed = ForLibrary(block, packed);
    block.a = packed.data;
    block.a_stride = packed.stride;
    return block;
  }

  // Returns a packed block of a with k along its rows, which zeros fill up to a whole line.
  Matrix ForLibrary(GemmArgs& block, Matrix packed) const {
    if (std::exchange(block.a_transposed, false)) {
      const Matrix turned{memory_.turned_a(), StrideFor(block.k)};
      Transpose(packed.data, packed.stride, WholeLines(block.k), block.m, turned);
      packed = turned;
    }
    for (int row = 0; row < block.m; ++row)
      std::fill(packed.Row(row) + block.k, packed.Row(row) + WholeLines(block.k), 0);
    return packed;
  }

  Matrix Pack(Stored panel, int rows) const {
    if (whole_.b_transposed) {
      PackTurned<kPaired>(panel, memory_.band(), memory_.b());
    } else if (kPaired || (panel.stride > kNearStride && rows > 2 * kTileRows)) {
      PackDown<kPaired>(panel, memory_.b());
    } else {
      return {const_cast<float*>(panel.data), panel.stride};
    }
    return memory_.b();
  }

  // Returns the parts of b and c that the panel at `column` had best prefetch.
  std::array<Lookahead, 2> NextAfter(const GemmArgs& panel, Range columns, int64_t column,
                                     int depth) const {
    const int tiles = std::max(1, panel.m / kTileRows);
    std::array<Lookahead, 2> next;
    const int64_t after = column + panel.n;
    if (int64_t{whole_.m} * whole_.n > kCachedFloats && depth + depth_ >= whole_.k) {
      next[0] = {{panel.c.data + panel.n, panel.c.stride, panel.m, PanelWidth(whole_.n - after)},
                 tiles};
    }
    if (int64_t{whole_.k} * whole_.n <= kCachedFloats) return next;
    if (after < columns.end) {
      next[1] = {PanelOfB(depth, after, PanelWidth(columns.end - after)), tiles};
    } else if (depth + depth_ < whole_.k) {
      next[1] = {PanelOfB(depth + depth_, columns.begin, PanelWidth(columns.size())), tiles};
    }
    return next;
  }

  void MultiplyBlock(Range rows, Range columns, int depth) const {
    const GemmArgs block = WithBlockOfA(rows, depth);
    for (int64_t column = columns.begin, number = 0; column < columns.end; ++number) {
      const auto part = [&](Matrix whole) {
        return whole.data == nullptr ? whole : Matrix{whole.Row(rows.begin) + column, whole.stride};
      };
      GemmArgs panel = block;
      panel.n = PanelWidth(columns.end - column);
      panel.b = Pack(PanelOfB(depth, column, panel.n), panel.m);
      panel.c = part(whole_.c);
      panel.gate = part(whole_.gate);
      panel.start = part(whole_.start);
      if (panel.row_start != nullptr) panel.row_start += rows.begin;
      // The gate may be c, so c is written only once the sums are whole.
      const Matrix sums = memory_.SumsOf(whole_.k > depth_ ? number : 0);
      if (depth > 0) panel.start = sums;
      if (depth + depth_ < whole_.k) {
        panel.c = sums;
        panel.finish = GemmArgs::Finish::kNone;
      }
      if (library_ != nullptr) MultiplyByLibrary(panel, sums);
      std::array<Lookahead, 2> next = NextAfter(panel, columns, column, depth);
      MultiplyPanel<kPaired>(panel, next);
      column += panel.n;
    }
  }

  // Puts the panel's start plus its product in `sums`, and leaves `panel` with only its finish.
  void MultiplyByLibrary(GemmArgs& panel, Matrix sums) const {
    GemmArgs own = panel;
    own.c = sums;
    own.k = 0;
    own.finish = GemmArgs::Finish::kNone;
    if (own.start.data != sums.data) MultiplyPanel<kPaired>(own, {});
    own.k = WholeLines(panel.k);
    std::fill(own.b.Row(std::exchange(panel.k, 0)), own.b.Row(own.k), 0);
    own.n = static_cast<int>((own.n + kLanes - 1) / kLanes * kLanes);
    library_(own);
    panel.start = sums;
  }

  // Rows that are further apart than this are gathered.
  static constexpr int64_t kNearStride = 320;

  const GemmArgs& whole_;
  PairedProduct library_;
  const GemmMemory& memory_ = GemmMemory::OfThisThread();
  int depth_ = PartSize(whole_.k, kPaired ? 2 * kBlockDepth : kBlockDepth, 2 * kLineFloats);
};

// A product of few columns would leave most of each vector empty, so this computes its transpose.
// Each sum has the same terms in the same order.
constexpr int kFewColumns = kLanes / 2;

inline bool HasFewColumns(const GemmArgs& p) {
  // As b, a needs rows of whole vectors.
  return p.n > 0 && p.n <= kFewColumns && p.m >= 2 * kLanes &&
         (!p.a_transposed || p.m % kLanes == 0) && p.finish == GemmArgs::Finish::kNone &&
         p.row_start == nullptr;
}

void MultiplyTransposed(const GemmArgs& p) {
  constexpr int kRows = 256;
  alignas(64) std::array<float, size_t{kFewColumns} * kRows> sums;
  const Matrix turned{sums.data(), kRows};
  for (int first = 0; first < p.m; first += kRows) {
    const int rows = std::min(kRows, p.m - first);
    for (int j = 0; j < p.n; ++j) {
      std::fill_n(turned.Row(j), WholeLines(rows), 0);
      for (int i = 0; i < rows && p.start.data != nullptr; ++i)
        turned.Row(j)[i] = p.start.Row(first + i)[j];
    }
    const float* const a = p.a + first * (p.a_transposed ? 1 : p.a_stride);
    BlockedProduct<false>({.m = p.n,
                           .n = rows,
                           .k = p.k,
                           .a = p.b.data,
                           .a_stride = p.b.stride,
                           .a_transposed = !p.b_transposed,
                           .b = {const_cast<float*>(a), p.a_stride},
                           .b_transposed = !p.a_transposed,
                           .c = turned,
                           .start = turned},
                          nullptr)
        .Run();
    for (int i = 0; i < rows; ++i) {
      float* const row = p.c.Row(first + i);
      hn::Store(hn::Zero(kTag), kTag, row);  // No NaN of an earlier step may stay in the padding.
      for (int j = 0; j < p.n; ++j) row[j] = turned.Row(j)[i];
    }
  }
}

void MultiplyWith(PairedProduct library, const GemmArgs& product) {
  if (product.precision == Precision::kBf16 &&
      std::min({product.m, product.n, product.k}) >= GemmArgs::kLeastBf16Side) {
    BlockedProduct<true>(product, library).Run();
  } else if (HasFewColumns(product)) {
    MultiplyTransposed(product);
  } else {
    BlockedProduct<false>(product, nullptr).Run();
  }
}

void Multiply(const GemmArgs& product) { MultiplyWith(nullptr, product); }
