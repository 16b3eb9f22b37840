// Draws from a forecaster's continuous distributions. Part of kernels.cc.

HWY_INLINE Vector Softplus(Vector x) {
  const Vector rest = hn::Log1p(kTag, ExpOfNonPositive(hn::Neg(hn::Abs(x))));
  return hn::Add(hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kTag)), x), rest);
}

// Box and Muller's polar method, which Bailey extended to Student's t.
HWY_FLATTEN void DrawPoints(const Draws& draws, float* values) {
  for (int64_t first = 0; first < draws.count; first += kLanes) {
    const int64_t count = std::min(kLanes, draws.count - first);
    std::array<int32_t, kLanes> high{};
    std::array<int32_t, kLanes> low{};
    for (int64_t i = 0; i < count; ++i) {
      high[i] = static_cast<int32_t>(draws.keys[first + i] >> 41);
      low[i] = static_cast<int32_t>(draws.keys[first + i] & 0xffffff);
    }
    const auto number = [](const std::array<int32_t, kLanes>& bits) HWY_ATTR {
      return hn::ConvertTo(kTag, hn::LoadU(hn::RebindToSigned<Tag>(), bits.data()));
    };
    const auto output = [&](int row) HWY_ATTR {
      return hn::LoadN(kTag, draws.outputs + row * draws.stride + first, count);
    };
    const Vector uniform =
        hn::MulAdd(number(high), hn::Set(kTag, 0x1p-23F), hn::Set(kTag, 0x1p-24F));
    const Vector angle = hn::Mul(number(low), hn::Set(kTag, std::numbers::pi_v<float> * 0x1p-23F));
    Vector square = hn::Mul(hn::Set(kTag, -2), hn::Log(kTag, uniform));
    if (draws.head == Head::kStudentT) {
      const Vector freedom = hn::Add(Softplus(output(2)), hn::Set(kTag, 2));
      square = hn::Mul(freedom, hn::Expm1(kTag, hn::Div(square, freedom)));
    }
    const Vector spread = hn::Add(Softplus(output(1)), hn::Set(kTag, kLeastSpread));
    const Vector standard = hn::Mul(hn::Sqrt(square), hn::Cos(kTag, angle));
    hn::StoreN(hn::MulAdd(spread, standard, output(0)), kTag, values + first, count);
  }
}
