// Conversions between floats and fixed point. Part of kernels.cc. The compiler vectorizes them.

float DrainFixed(float* HWY_RESTRICT from, int64_t* HWY_RESTRICT to, int64_t size, double unit) {
  // Adding this rounds a number under 2^51 to a whole one, which the low bits then hold.
  constexpr double kRounder = 0x1.8p52;
  const double scale = 1 / unit;
  uint32_t largest = 0;  // Kept as bits, which order NaN above any number.
  for (int64_t i = 0; i < size; ++i) {
    const uint32_t magnitude = hwy::BitCastScalar<uint32_t>(from[i]) & 0x7fff'ffffU;
    largest = magnitude > largest ? magnitude : largest;
    const uint64_t units = hwy::BitCastScalar<uint64_t>(from[i] * scale + kRounder) -
                           hwy::BitCastScalar<uint64_t>(kRounder);
    to[i] = static_cast<int64_t>(static_cast<uint64_t>(to[i]) + units);
    from[i] = 0;
  }
  return largest >= 0x7f80'0000U ? HUGE_VALF : hwy::BitCastScalar<float>(largest);
}

void TakeFixed(int64_t* HWY_RESTRICT from, float* HWY_RESTRICT to, int64_t size, double unit) {
  for (int64_t i = 0; i < size; ++i) {
    to[i] = static_cast<float>(static_cast<double>(from[i]) * unit);
    from[i] = 0;
  }
}
