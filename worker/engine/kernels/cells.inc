// Recurrent cells, with a window in each lane. Part of kernels.cc.

// 1 + e^(-factor x), to a few units in the last place. The cut-off leaves room to multiply two.
HWY_INLINE Vector OnePlusExp(Vector x, float factor) {
  const Vector limit = hn::Set(kTag, 60);
  const Vector power = hn::Clamp(hn::Mul(x, hn::Set(kTag, -factor * std::numbers::log2e_v<float>)),
                                 hn::Neg(limit), limit);
  // Adding this leaves the nearest whole number, with the exponent's bias, in the lowest bits.
  const Vector shift = hn::Set(kTag, 0x1.8p23F + 127);
  const Vector shifted = hn::Add(power, shift);
  const Vector rest = hn::Sub(power, hn::Sub(shifted, shift));
  const hn::RebindToSigned<Tag> d;
  const Vector whole = hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(d, shifted)));
  Vector series = hn::Set(kTag, 1.3264727e-3F);  // Fitted to 2^rest, for rest within 1/2 of 0.
  for (const float term : {9.6715127e-3F, 5.5507337e-2F, 0.24022242F, 0.69314698F, 1.0F}) {
    series = hn::MulAdd(series, rest, hn::Set(kTag, term));
  }
  return hn::MulAdd(series, whole, hn::Set(kTag, 1));
}

HWY_INLINE Vector Logistic(Vector x) { return hn::Div(hn::Set(kTag, 1), OnePlusExp(x, 1)); }

HWY_INLINE Vector TanhFromLogistic(Vector logistic_of_double) {
  return hn::MulSub(hn::Set(kTag, 2), logistic_of_double, hn::Set(kTag, 1));
}

HWY_INLINE Vector QuickTanh(Vector x) {
  return TanhFromLogistic(hn::Div(hn::Set(kTag, 1), OnePlusExp(x, 2)));
}

// Replaces two vectors by their reciprocals, for the price of one division.
HWY_INLINE void InvertBoth(Vector& a, Vector& b) {
  const Vector both = hn::Div(hn::Set(kTag, 1), hn::Mul(a, b));
  const Vector of_a = hn::Mul(b, both);
  b = hn::Mul(a, both);
  a = of_a;
}

HWY_INLINE Vector LogisticSlope(Vector y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Vector TanhSlope(Vector y) { return hn::NegMulAdd(y, y, hn::Set(kTag, 1)); }

// Calls `visit(unit, at)` for each vector of each unit, which lies `at` floats into its matrix.
template <typename Visit>
HWY_INLINE void ForUnits(int units, int64_t lanes, const Visit& visit) {
  for (int unit = 0; unit < units; ++unit) {
    for (int64_t at = unit * lanes; at < (unit + 1) * lanes; at += kLanes) visit(unit, at);
  }
}

HWY_FLATTEN void CellForward(const CellStep& step) {
  const CellStep s = step;  // A copy, which the stores below cannot alias.
  const int64_t block = s.units * s.lanes;
  const auto sum = [&](int gate, int unit, int64_t at) HWY_ATTR {
    return hn::Add(hn::Load(kTag, s.gates + gate * block + at),
                   hn::Set(kTag, s.bias[gate * s.units + unit]));
  };
  const auto keep = [&](int gate, int64_t at, Vector value)
                        HWY_ATTR { hn::Store(value, kTag, s.gates + gate * block + at); };
  const auto emit = [&](int64_t at, Vector hidden) HWY_ATTR {
    hn::Store(hidden, kTag, s.hidden + at);
    hn::Store(hidden, kTag, s.above + at);
  };
  if (s.cell == Cell::kRnn) {
    ForUnits(s.units, s.lanes,
             [&](int unit, int64_t at) HWY_ATTR { emit(at, QuickTanh(sum(0, unit, at))); });
  } else if (s.cell == Cell::kGru) {
    ForUnits(s.units, s.lanes, [&](int unit, int64_t at) HWY_ATTR {
      Vector reset = OnePlusExp(sum(0, unit, at), 1);
      Vector update = OnePlusExp(sum(1, unit, at), 1);
      InvertBoth(reset, update);
      const Vector recalled = sum(3, unit, at);
      const Vector fresh = QuickTanh(hn::MulAdd(reset, recalled, sum(2, unit, at)));
      keep(0, at, reset);
      keep(1, at, update);
      keep(2, at, fresh);
      keep(3, at, recalled);
      emit(at, hn::MulAdd(update, hn::Sub(hn::Load(kTag, s.hidden_before + at), fresh), fresh));
    });
  } else {
    // Two sweeps, since one would be a chain too long for the processor to overlap with the next.
    ForUnits(s.units, s.lanes, [&](int unit, int64_t at) HWY_ATTR {
      Vector input = OnePlusExp(sum(0, unit, at), 1);
      Vector forget = OnePlusExp(sum(1, unit, at), 1);
      Vector fresh = OnePlusExp(sum(2, unit, at), 2);
      Vector output = OnePlusExp(sum(3, unit, at), 1);
      InvertBoth(input, forget);
      InvertBoth(fresh, output);
      fresh = TanhFromLogistic(fresh);
      keep(0, at, input);
      keep(1, at, forget);
      keep(2, at, fresh);
      keep(3, at, output);
      hn::Store(hn::MulAdd(forget, hn::Load(kTag, s.state_before + at), hn::Mul(input, fresh)),
                kTag, s.state + at);
    });
    for (int64_t at = 0; at < block; at += kLanes) {
      emit(at, hn::Mul(hn::Load(kTag, s.gates + 3 * block + at),
                       QuickTanh(hn::Load(kTag, s.state + at))));
    }
  }
}

HWY_FLATTEN void CellBackward(const CellStep& step, const CellDeltas& deltas) {
  const CellStep s = step;
  const CellDeltas d = deltas;
  const int64_t block = s.units * s.lanes;
  const auto load = [](const float* from) HWY_ATTR { return hn::Load(kTag, from); };
  const auto kept = [&](int gate, int64_t at)
                        HWY_ATTR { return load(s.gates + gate * block + at); };
  const auto arriving = [&](int64_t at)
                            HWY_ATTR { return hn::Add(load(d.above + at), load(d.later + at)); };
  const auto give = [&](int gate, int unit, int64_t at, Vector delta) HWY_ATTR {
    hn::Store(delta, kTag, d.gates + gate * block + at);
    float* sums = d.bias_sums + int64_t{gate * s.units + unit} * kLineFloats;
    hn::Store(hn::Add(load(sums), delta), kTag, sums);
  };
  if (s.cell == Cell::kRnn) {
    ForUnits(s.units, s.lanes, [&](int unit, int64_t at) HWY_ATTR {
      give(0, unit, at, hn::Mul(arriving(at), TanhSlope(load(s.hidden + at))));
    });
  } else if (s.cell == Cell::kGru) {
    ForUnits(s.units, s.lanes, [&](int unit, int64_t at) HWY_ATTR {
      const Vector reset = kept(0, at);
      const Vector update = kept(1, at);
      const Vector fresh = kept(2, at);
      const Vector hidden = hn::Add(arriving(at), load(d.carried + at));
      const Vector to_fresh = hn::Mul(hn::NegMulAdd(hidden, update, hidden), TanhSlope(fresh));
      const Vector kept_less_fresh = hn::Sub(load(s.hidden_before + at), fresh);
      give(0, unit, at, hn::Mul(hn::Mul(to_fresh, kept(3, at)), LogisticSlope(reset)));
      give(1, unit, at, hn::Mul(hn::Mul(hidden, kept_less_fresh), LogisticSlope(update)));
      give(2, unit, at, to_fresh);
      give(3, unit, at, hn::Mul(to_fresh, reset));
      hn::Store(hn::Mul(hidden, update), kTag, d.carried + at);
    });
  } else {
    ForUnits(s.units, s.lanes, [&](int unit, int64_t at) HWY_ATTR {
      const Vector input = kept(0, at);
      const Vector forget = kept(1, at);
      const Vector fresh = kept(2, at);
      const Vector output = kept(3, at);
      const Vector squashed = QuickTanh(load(s.state + at));
      const Vector hidden = arriving(at);
      const Vector state =
          hn::MulAdd(hn::Mul(hidden, output), TanhSlope(squashed), load(d.carried + at));
      give(0, unit, at, hn::Mul(hn::Mul(state, fresh), LogisticSlope(input)));
      give(1, unit, at, hn::Mul(hn::Mul(state, load(s.state_before + at)), LogisticSlope(forget)));
      give(2, unit, at, hn::Mul(hn::Mul(state, input), TanhSlope(fresh)));
      give(3, unit, at, hn::Mul(hn::Mul(hidden, squashed), LogisticSlope(output)));
      hn::Store(hn::Mul(state, forget), kTag, d.carried + at);
    });
  }
}

void DropLanes(const DropoutMask& mask, const LaneKeys& keys, uint32_t first_unit, int units,
               int64_t lanes, float* values) {
  const hn::RebindToUnsigned<Tag> d;
  for (int64_t lane = 0; lane < lanes; lane += kLanes) {
    const auto high = hn::LoadU(d, keys.high.data() + lane);
    auto counter = hn::Add(hn::LoadU(d, keys.low.data() + lane),
                           hn::Set(d, first_unit * DropoutMask::kUnitStep));
    for (float* place = values + lane; place < values + units * lanes; place += lanes) {
      hn::Store(hn::Mul(hn::Load(kTag, place), DropFactors(mask, counter, high)), kTag, place);
      counter = hn::Add(counter, hn::Set(d, DropoutMask::kUnitStep));
    }
  }
}
