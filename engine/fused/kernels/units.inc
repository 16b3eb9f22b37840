// Activations and dropout. Part of kernels.cc.

struct Activated {
  Vector value;
  Vector slope;
};

// The coefficients of a polynomial that is within 3e-7 of 2^x, for x within 1/2 of 0.
// NOLINTBEGIN(modernize-use-std-numbers)
constexpr std::array kPowerTerms = {1.3264727e-3F, 9.6715129e-3F, 5.5507337e-2F,
                                    0.24022242F,   0.69314698F,   1.0F};
// NOLINTEND(modernize-use-std-numbers)
// Adding this to a float leaves the nearest whole number, with an exponent's bias, in its last
// bits.
constexpr float kExponentShift = 0x1.8p23F + 127;

// Twice as fast as Highway's Exp, and unlike that, it keeps a NaN.
HWY_INLINE Vector ExpOfNonPositive(Vector x) {
  const Vector log2e = hn::Set(kTag, std::numbers::log2e_v<float>);
  const Vector whole = hn::MulAdd(x, log2e, hn::Set(kTag, kExponentShift));
  const Vector rest = hn::MulSub(x, log2e, hn::Sub(whole, hn::Set(kTag, kExponentShift)));
  Vector power = hn::Set(kTag, kPowerTerms[0]);
#pragma GCC unroll 8
  for (size_t term = 1; term < kPowerTerms.size(); ++term)
    power = hn::MulAdd(power, rest, hn::Set(kTag, kPowerTerms[term]));
  const auto scale = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Tag>(), whole));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(kTag, -87)),
                            hn::Mul(power, hn::BitCast(kTag, scale)));
}

HWY_INLINE Activated Tanh(Vector x) {
  const Vector y = hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kTag, x));
  return {y, hn::NegMulAdd(y, y, hn::Set(kTag, 1))};
}

HWY_INLINE Activated Sigmoid(Vector x) {
  const Vector one = hn::Set(kTag, 1);
  const Vector exp = ExpOfNonPositive(hn::Neg(hn::Abs(x)));
  const Vector y = hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(kTag)), exp, one), hn::Add(one, exp));
  return {y, hn::Mul(y, hn::Sub(one, y))};
}

// x times the normal distribution function, by Abramowitz and Stegun's formula 26.2.17, whose error
// is under 7.5e-8.
HWY_INLINE Activated Gelu(Vector x) {
  const Vector one = hn::Set(kTag, 1);
  const Vector density = hn::Mul(hn::Set(kTag, 0.39894228F),
                                 ExpOfNonPositive(hn::Mul(hn::Mul(x, x), hn::Set(kTag, -0.5F))));
  const Vector t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(kTag, 0.2316419F), one));
  Vector series = hn::Zero(kTag);
  for (const float term : {1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F, 0.31938153F}) {
    series = hn::Mul(hn::Add(series, hn::Set(kTag, term)), t);
  }
  const Vector tail = hn::Mul(density, series);
  const Vector below = hn::IfThenElse(hn::Lt(x, hn::Zero(kTag)), tail, hn::Sub(one, tail));
  return {hn::Mul(x, below), hn::MulAdd(x, density, below)};
}

HWY_INLINE Activated Silu(Vector x) {
  const Activated gate = Sigmoid(x);
  return {hn::Mul(x, gate.value), hn::MulAdd(x, gate.slope, gate.value)};
}

HWY_INLINE Activated Selu(Vector x) {
  const Vector scale = hn::Set(kTag, 1.05070099F);
  const Vector depth = hn::Set(kTag, 1.75809934F);
  const Vector rise = hn::Mul(depth, ExpOfNonPositive(hn::Neg(hn::Abs(x))));
  const auto above = hn::Gt(x, hn::Zero(kTag));
  return {hn::IfThenElse(above, hn::Mul(scale, x), hn::Sub(rise, depth)),
          hn::IfThenElse(above, scale, rise)};
}

template <Activated (*kFunction)(Vector)>
HWY_FLATTEN void ActivateWith(const Units& given, const float* shares) {
  const Units units = given;  // A copy, which the stores below cannot alias.
  const Vector one = hn::Set(kTag, 1);
  for (int row = 0; row < units.rows; ++row) {
    for (int64_t j = 0; j < units.width; j += kLanes) {
      const Vector x = hn::Load(kTag, units.values.Row(row) + j);
      Activated result = kFunction(x);
      if (units.bends.data != nullptr) {
        const Vector share = hn::Load(kTag, shares + j);
        const Vector bend = hn::Sub(result.value, x);
        hn::Store(bend, kTag, units.bends.Row(row) + j);
        result = {hn::MulAdd(share, bend, x), hn::MulAdd(share, hn::Sub(result.slope, one), one)};
      }
      hn::Store(result.value, kTag, units.values.Row(row) + j);
      hn::Store(result.slope, kTag, units.slopes.Row(row) + j);
    }
  }
}

void Activate(Activation activation, const Units& units, const float* shares) {
  if (activation == Activation::kTanh) ActivateWith<Tanh>(units, shares);
  if (activation == Activation::kSigmoid) ActivateWith<Sigmoid>(units, shares);
  if (activation == Activation::kGelu) ActivateWith<Gelu>(units, shares);
  if (activation == Activation::kSilu) ActivateWith<Silu>(units, shares);
  if (activation == Activation::kSelu) ActivateWith<Selu>(units, shares);
}

void Unbend(const Units& given, float* share_gradients) {
  const Units units = given;
  for (int64_t j = 0; j < units.width; j += kLanes) {
    Vector sum = hn::Load(kTag, share_gradients + j);
    for (int row = 0; row < units.rows; ++row) {
      const Vector delta = hn::Load(kTag, units.values.Row(row) + j);
      sum = hn::MulAdd(delta, hn::Load(kTag, units.bends.Row(row) + j), sum);
      hn::Store(hn::Mul(delta, hn::Load(kTag, units.slopes.Row(row) + j)), kTag,
                units.values.Row(row) + j);
    }
    hn::Store(sum, kTag, share_gradients + j);
  }
}

using Bits = hn::Vec<hn::RebindToUnsigned<Tag>>;

// Computes DropoutMask::Factor for a vector of units. `counter` is the low half of the sample's key
// plus the unit times kUnitStep, and `high` is the key's high half.
HWY_INLINE Vector DropFactors(const DropoutMask& mask, Bits counter, Bits high) {
  const hn::RebindToUnsigned<Tag> d;
  Bits x = hn::Xor(counter, hn::ShiftRight<16>(counter));
  x = hn::Xor(hn::Mul(x, hn::Set(d, DropoutMask::kFirstFactor)), high);
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<13>(x)), hn::Set(d, DropoutMask::kSecondFactor));
  x = hn::Xor(x, hn::ShiftRight<16>(x));
  return hn::IfThenZeroElse(hn::RebindMask(kTag, hn::Lt(x, hn::Set(d, mask.threshold))),
                            hn::Set(kTag, mask.scale));
}

void Drop(const DropoutMask& layer_mask, const uint64_t* ids, const Units& given) {
  // Copies, which the stores below cannot alias.
  const DropoutMask mask = layer_mask;
  const Units units = given;
  const hn::RebindToUnsigned<Tag> d;
  const Bits step = hn::Set(d, DropoutMask::kUnitStep);
  for (int row = 0; row < units.rows; ++row) {
    const uint64_t key = mask.SampleKey(ids[row]);
    Bits counter = hn::MulAdd(hn::Iota(d, 0), step, hn::Set(d, static_cast<uint32_t>(key)));
    for (int64_t j = 0; j < units.width; j += kLanes) {
      const Vector factor =
          DropFactors(mask, counter, hn::Set(d, static_cast<uint32_t>(key >> 32)));
      const auto drop = [&](Matrix matrix) HWY_ATTR {
        if (matrix.data == nullptr) return;
        float* place = matrix.Row(row) + j;
        hn::Store(hn::Mul(hn::Load(kTag, place), factor), kTag, place);
      };
      drop(units.values);
      drop(units.slopes);
      drop(units.bends);
      counter = hn::Add(counter, hn::Set(d, DropoutMask::kUnitStep * uint32_t{kLanes}));
    }
  }
}
