// Embeddings of numbers, with a column of the table in each lane. Part of kernels.cc.

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop a vector's attributes.

// The columns from `first` on that one vector holds.
struct NumberLanes {
  const NumberEmbedding& layer;
  int64_t first;
  size_t count = std::min<int64_t>(kLanes, layer.numbers - first);

  HWY_INLINE Vector Parameter(int64_t row) const {
    return hn::Load(kTag, layer.parameters.Row(row) + first);
  }
  HWY_INLINE Vector Number(int64_t row) const {
    return hn::LoadN(kTag, layer.values + row * layer.numbers + first, count);
  }
  // `part` is 0 for the number itself, and then counts its sums.
  float* Embedded(int64_t row, int64_t part) const {
    return layer.embedded.Row(row) + part * layer.numbers + first;
  }
  // Not fused, because an angle may be large, and other programs must round it alike.
  HWY_INLINE Vector Angle(int wave, Vector z) const {
    return hn::Add(hn::Mul(z, Parameter(NumberEmbedding::FrequencyRow(wave))),
                   Parameter(layer.PhaseRow(wave)));
  }
  HWY_INLINE Vector Ramp(int ramp, Vector z) const {
    const Vector middle = hn::Load(kTag, layer.shapes.Row(ramp) + first);
    const Vector slope = hn::Load(kTag, layer.shapes.Row(layer.ramps + ramp) + first);
    return hn::Clamp(hn::Mul(hn::Sub(z, middle), slope), hn::Set(kTag, -0.5F), hn::Set(kTag, 0.5F));
  }
};

HWY_FLATTEN void EmbedNumbers(const NumberEmbedding& given) {
  const NumberEmbedding layer = given;  // A copy, which the stores below cannot alias.
  for (int64_t first = 0; first < layer.numbers; first += kLanes) {
    const NumberLanes lanes{layer, first};
    for (int row = 0; row < layer.rows; ++row) {
      const Vector z = lanes.Number(row);
      Vector sums[kNumberEmbeddingSize];
      for (Vector& sum : sums) sum = hn::Zero(kTag);
      const auto add = [&](int basis, Vector value) HWY_ATTR {
        for (int e = 0; e < kNumberEmbeddingSize; ++e)
          sums[e] = hn::MulAdd(value, lanes.Parameter(layer.WeightRow(basis) + e), sums[e]);
      };
      for (int wave = 0; wave < layer.waves; ++wave) add(wave, hn::Cos(kTag, lanes.Angle(wave, z)));
      for (int ramp = 0; ramp < layer.ramps; ++ramp) add(layer.waves + ramp, lanes.Ramp(ramp, z));
      const Vector gain = lanes.Parameter(0);
      hn::StoreN(hn::Mul(gain, z), kTag, lanes.Embedded(row, 0), lanes.count);
      for (int e = 0; e < kNumberEmbeddingSize; ++e)
        hn::StoreN(hn::Mul(gain, sums[e]), kTag, lanes.Embedded(row, 1 + e), lanes.count);
    }
  }
}

// The backward pass of one vector of columns, over a block of rows that stays in cache.
class NumberGradients {
 public:
  static constexpr int kRows = 33;

  HWY_INLINE NumberGradients(const NumberLanes& lanes, int first_row, Matrix gradients)
      : lanes_(lanes), gradients_(gradients), rows_(std::min(kRows, lanes.layer.rows - first_row)) {
    Vector of_gain = hn::Zero(kTag);
    for (int r = 0; r < rows_; ++r) {
      const auto delta = [&](int part) HWY_ATTR {
        return hn::LoadN(kTag, lanes.Embedded(first_row + r, part), lanes.count);
      };
      numbers_[r] = lanes.Number(first_row + r);
      of_gain = hn::MulAdd(delta(0), numbers_[r], of_gain);
      for (int e = 0; e < kNumberEmbeddingSize; ++e) deltas_[r][e] = delta(1 + e);
    }
    Add(0, of_gain);
  }

  HWY_INLINE void AddWave(int wave) const {
    const NumberEmbedding& layer = lanes_.layer;
    Vector of_phase = hn::Zero(kTag);
    Vector of_frequency = hn::Zero(kTag);
    AddBasis(wave, [&](int r) HWY_ATTR {
      Vector sine;
      Vector cosine;
      hn::SinCos(kTag, lanes_.Angle(wave, numbers_[r]), sine, cosine);
      Vector of_wave = hn::Zero(kTag);
      for (int e = 0; e < kNumberEmbeddingSize; ++e)
        of_wave = hn::MulAdd(deltas_[r][e], lanes_.Parameter(layer.WeightRow(wave) + e), of_wave);
      const Vector turn = hn::Mul(of_wave, sine);
      of_phase = hn::Sub(of_phase, turn);
      of_frequency = hn::NegMulAdd(turn, numbers_[r], of_frequency);
      return cosine;
    });
    Add(layer.PhaseRow(wave), hn::Mul(of_phase, lanes_.Parameter(0)));
    Add(NumberEmbedding::FrequencyRow(wave), hn::Mul(of_frequency, lanes_.Parameter(0)));
  }

  HWY_INLINE void AddRamp(int ramp) const {
    AddBasis(lanes_.layer.waves + ramp,
             [&](int r) HWY_ATTR { return lanes_.Ramp(ramp, numbers_[r]); });
  }

 private:
  HWY_INLINE void Add(int64_t row, Vector gradient) const {
    float* place = gradients_.Row(row) + lanes_.first;
    hn::Store(hn::Add(hn::Load(kTag, place), gradient), kTag, place);
  }

  // Adds the gradients of a wave's or a ramp's weights, and its part of the gain's.
  template <typename ValueInRow>
  HWY_INLINE void AddBasis(int basis, const ValueInRow& value_in) const {
    Vector sums[kNumberEmbeddingSize];
    for (Vector& sum : sums) sum = hn::Zero(kTag);
    for (int r = 0; r < rows_; ++r) {
      const Vector value = value_in(r);
      for (int e = 0; e < kNumberEmbeddingSize; ++e)
        sums[e] = hn::MulAdd(value, deltas_[r][e], sums[e]);
    }
    Vector of_gain = hn::Zero(kTag);
    for (int e = 0; e < kNumberEmbeddingSize; ++e) {
      const int64_t row = lanes_.layer.WeightRow(basis) + e;
      of_gain = hn::MulAdd(sums[e], lanes_.Parameter(row), of_gain);
      Add(row, hn::Mul(sums[e], lanes_.Parameter(0)));
    }
    Add(0, of_gain);
  }

  const NumberLanes& lanes_;
  Matrix gradients_;
  int rows_;
  Vector numbers_[kRows];
  Vector deltas_[kRows][kNumberEmbeddingSize];
};

HWY_FLATTEN void DifferentiateNumbers(const NumberEmbedding& given, Matrix gradients) {
  const NumberEmbedding layer = given;
  for (int64_t first = 0; first < layer.numbers; first += kLanes) {
    const NumberLanes lanes{layer, first};
    for (int row = 0; row < layer.rows; row += NumberGradients::kRows) {
      const NumberGradients block(lanes, row, gradients);
      for (int wave = 0; wave < layer.waves; ++wave) block.AddWave(wave);
      for (int ramp = 0; ramp < layer.ramps; ++ramp) block.AddRamp(ramp);
    }
  }
}

// NOLINTEND(modernize-avoid-c-arrays)
