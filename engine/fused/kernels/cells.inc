// Recurrent cells, with a window in each lane. Part of kernels.cc.

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop a vector's attributes.

// An activation is a long chain of operations, so this many vectors go through it in lockstep.
constexpr int kChains = kLanes == 16 ? 8 : 4;

template <int kCount, typename Visit>
HWY_INLINE void Each(const Visit& visit) {
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) visit(i);
}

// Calls `visit.operator()<kCount>(at)` on groups of vectors that together cover `size` floats.
template <int kMost, typename Visit>
HWY_INLINE void ForGroups(int64_t size, const Visit& visit) {
  int64_t at = 0;
  for (; at + kMost * kLanes <= size; at += kMost * kLanes) visit.template operator()<kMost>(at);
  for (; at < size; at += kLanes) visit.template operator()<1>(at);
}

HWY_INLINE Vector Get(const float* from) { return hn::Load(kTag, from); }

// The logistic function is 1 / (1 + e^-x), and tanh x is 2 / (1 + e^-2x) - 1. A curve's Power gives
// the exponent in base 2, and its Value turns 1 / (1 + 2^Power) into the result, to within 3e-7.
struct LogisticCurve {
  HWY_INLINE static Vector Power(Vector x) {
    return hn::Mul(x, hn::Set(kTag, -std::numbers::log2e_v<float>));
  }
  HWY_INLINE static Vector Value(Vector reciprocal) { return reciprocal; }
};

struct TanhCurve {
  HWY_INLINE static Vector Power(Vector x) {
    return hn::Mul(x, hn::Set(kTag, -2 * std::numbers::log2e_v<float>));
  }
  HWY_INLINE static Vector Value(Vector reciprocal) {
    return hn::MulSub(reciprocal, hn::Set(kTag, 2), hn::Set(kTag, 1));
  }
};

// Replaces each x by 1 + 2^x.
template <int kCount>
HWY_INLINE void OnePlusPowers(Vector (&x)[kCount]) {
  const Vector limit = hn::Set(kTag, 60);  // Two results can be multiplied without overflow.
  const Vector shift = hn::Set(kTag, kExponentShift);
  const hn::RebindToSigned<Tag> d;
  Vector rest[kCount];
  Vector whole[kCount];
  Each<kCount>([&](int i) HWY_ATTR { rest[i] = hn::Clamp(x[i], hn::Neg(limit), limit); });
  Each<kCount>([&](int i) HWY_ATTR { whole[i] = hn::Add(rest[i], shift); });
  Each<kCount>([&](int i) HWY_ATTR {
    rest[i] = hn::Sub(rest[i], hn::Sub(whole[i], shift));
    whole[i] = hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(d, whole[i])));
    x[i] = hn::Set(kTag, kPowerTerms[0]);
  });
  Each<kPowerTerms.size() - 1>([&](int term) HWY_ATTR {
    Each<kCount>([&](int i) HWY_ATTR {
      x[i] = hn::MulAdd(x[i], rest[i], hn::Set(kTag, kPowerTerms[term + 1]));
    });
  });
  Each<kCount>([&](int i) HWY_ATTR { x[i] = hn::MulAdd(x[i], whole[i], hn::Set(kTag, 1)); });
}

// Calls `take(at, tanh)` on each vector of `size` floats.
template <typename Take>
HWY_INLINE void ForTanh(const float* from, int64_t size, const Take& take) {
  ForGroups<kChains>(size, [&]<int kCount>(int64_t first) HWY_ATTR {
    Vector x[kCount];
    Each<kCount>([&](int i) HWY_ATTR { x[i] = TanhCurve::Power(Get(from + first + i * kLanes)); });
    OnePlusPowers(x);
    Each<kCount>([&](int i) HWY_ATTR {
      take(first + i * kLanes, TanhCurve::Value(hn::Div(hn::Set(kTag, 1), x[i])));
    });
  });
}

// Applies `Curve` to some vectors of the gate `first`, and the logistic function to those of
// `second`. Each pair of values shares a division. A pair belongs to one unit of one window, so no
// window's rounding depends on another.
template <typename Curve, int kCount>
HWY_INLINE void ActivateGatePair(float* first, float* second) {
  Vector x[2 * kCount];
  Each<kCount>([&](int i) HWY_ATTR {
    x[i] = Curve::Power(Get(first + i * kLanes));
    x[kCount + i] = LogisticCurve::Power(Get(second + i * kLanes));
  });
  OnePlusPowers(x);
  Each<kCount>([&](int i) HWY_ATTR {
    const Vector both = hn::Div(hn::Set(kTag, 1), hn::Mul(x[i], x[kCount + i]));
    hn::Store(Curve::Value(hn::Mul(both, x[kCount + i])), kTag, first + i * kLanes);
    hn::Store(LogisticCurve::Value(hn::Mul(both, x[i])), kTag, second + i * kLanes);
  });
}

// NOLINTEND(modernize-avoid-c-arrays)

HWY_FLATTEN void CellForward(const CellStep& step) {
  const CellStep s = step;  // A copy, which the stores below cannot alias.
  const int64_t block = s.units * s.lanes;
  const auto gate = [&](int which, int64_t at) { return s.gates + which * block + at; };
  const auto emit = [&](int64_t at, Vector hidden) HWY_ATTR {
    hn::Store(hidden, kTag, s.hidden + at);
    hn::Store(hidden, kTag, s.above + at);
  };
  if (s.cell == Cell::kRnn) return ForTanh(s.gates, block, emit);
  if (s.cell == Cell::kGru) {  // Its blocks are reset, update, and the new gate's two parts.
    ForGroups<kChains / 2>(block, [&]<int kCount>(int64_t first) HWY_ATTR {
      ActivateGatePair<LogisticCurve, kCount>(gate(0, first), gate(1, first));
      for (int64_t at = first; at < first + kCount * kLanes; at += kLanes) {
        hn::Store(hn::MulAdd(Get(gate(0, at)), Get(gate(3, at)), Get(gate(2, at))), kTag,
                  gate(2, at));
      }
    });
    return ForTanh(gate(2, 0), block, [&](int64_t at, Vector fresh) HWY_ATTR {
      hn::Store(fresh, kTag, gate(2, at));
      emit(at, hn::MulAdd(Get(gate(1, at)), hn::Sub(Get(s.hidden_before + at), fresh), fresh));
    });
  }
  // An LSTM's blocks are the input, forget, new and output gates.
  ForGroups<kChains / 2>(block, [&]<int kCount>(int64_t first) HWY_ATTR {
    ActivateGatePair<LogisticCurve, kCount>(gate(0, first), gate(1, first));
    ActivateGatePair<TanhCurve, kCount>(gate(2, first), gate(3, first));
    for (int64_t at = first; at < first + kCount * kLanes; at += kLanes) {
      const Vector added = hn::Mul(Get(gate(0, at)), Get(gate(2, at)));
      hn::Store(hn::MulAdd(Get(gate(1, at)), Get(s.state_before + at), added), kTag, s.state + at);
    }
  });
  ForTanh(s.state, block, [&](int64_t at, Vector squashed) HWY_ATTR {
    emit(at, hn::Mul(Get(gate(3, at)), squashed));
  });
}

HWY_INLINE Vector LogisticSlope(Vector y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Vector TanhSlope(Vector y) { return hn::NegMulAdd(y, y, hn::Set(kTag, 1)); }

HWY_FLATTEN void CellBackward(const CellStep& step, const CellDeltas& deltas) {
  const CellStep s = step;
  const CellDeltas d = deltas;
  const int64_t block = s.units * s.lanes;
  const auto kept = [&](int gate, int64_t at) HWY_ATTR { return Get(s.gates + gate * block + at); };
  const auto arriving = [&](int64_t at)
                            HWY_ATTR { return hn::Add(Get(d.above + at), Get(d.later + at)); };
  const auto give = [&](int gate, int64_t at, Vector delta)
                        HWY_ATTR { hn::Store(delta, kTag, d.gates + gate * block + at); };
  const auto lstm = [&](int64_t at, Vector squashed) HWY_ATTR {
    const Vector input = kept(0, at);
    const Vector forget = kept(1, at);
    const Vector fresh = kept(2, at);
    const Vector output = kept(3, at);
    const Vector hidden = arriving(at);
    const Vector state =
        hn::MulAdd(hn::Mul(hidden, output), TanhSlope(squashed), Get(d.carried + at));
    give(0, at, hn::Mul(hn::Mul(state, fresh), LogisticSlope(input)));
    give(1, at, hn::Mul(hn::Mul(state, Get(s.state_before + at)), LogisticSlope(forget)));
    give(2, at, hn::Mul(hn::Mul(state, input), TanhSlope(fresh)));
    give(3, at, hn::Mul(hn::Mul(hidden, squashed), LogisticSlope(output)));
    hn::Store(hn::Mul(state, forget), kTag, d.carried + at);
  };
  if (s.cell == Cell::kLstm) return ForTanh(s.state, block, lstm);
  for (int64_t at = 0; at < block; at += kLanes) {
    if (s.cell == Cell::kRnn) {
      give(0, at, hn::Mul(arriving(at), TanhSlope(Get(s.hidden + at))));
      continue;
    }
    const Vector reset = kept(0, at);
    const Vector update = kept(1, at);
    const Vector fresh = kept(2, at);
    const Vector hidden = hn::Add(arriving(at), Get(d.carried + at));
    const Vector to_fresh = hn::Mul(hn::NegMulAdd(hidden, update, hidden), TanhSlope(fresh));
    const Vector kept_less_fresh = hn::Sub(Get(s.hidden_before + at), fresh);
    give(0, at, hn::Mul(hn::Mul(to_fresh, kept(3, at)), LogisticSlope(reset)));
    give(1, at, hn::Mul(hn::Mul(hidden, kept_less_fresh), LogisticSlope(update)));
    give(2, at, to_fresh);
    give(3, at, hn::Mul(to_fresh, reset));
    hn::Store(hn::Mul(hidden, update), kTag, d.carried + at);
  }
}

void AddLanes(const float* values, int rows, int64_t lanes, float* sums) {
  for (int row = 0; row < rows; ++row, sums += kLineFloats) {
    Vector sum = Get(sums);
    for (int64_t lane = 0; lane < lanes; lane += kLanes, values += kLanes)
      sum = hn::Add(sum, Get(values));
    hn::Store(sum, kTag, sums);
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
