// The optimizer step, and other kernels over the flat buffers. Part of kernels.cc.

// c + ab and c - ab, never fused, so that they round alike on every instruction set.
HWY_INLINE Vector PlusProduct(Vector a, Vector b, Vector c) { return hn::Add(c, hn::Mul(a, b)); }
HWY_INLINE Vector LessProduct(Vector a, Vector b, Vector c) { return hn::Sub(c, hn::Mul(a, b)); }

void Drain(float* from, float* to, int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) {
    hn::Store(hn::Add(hn::Load(kTag, to + i), hn::Load(kTag, from + i)), kTag, to + i);
    hn::Store(hn::Zero(kTag), kTag, from + i);
  }
}

double SumOfSquares(const float* values, int64_t size) {
  // One partial sum for each place in a cache line, whatever the vectors' width. They move into
  // doubles before they have grown enough to lose digits.
  constexpr int kVectors = kLineFloats / kLanes;
  constexpr int64_t kRun = int64_t{256} * kLineFloats;
  double total = 0;
  for (int64_t begin = 0; begin < size; begin += kRun) {
    Vector sums[kVectors];  // NOLINT(modernize-avoid-c-arrays)
    for (Vector& sum : sums) sum = hn::Zero(kTag);
    for (int64_t i = begin; i < std::min(size, begin + kRun); i += kLineFloats) {
      for (int v = 0; v < kVectors; ++v) {
        const Vector value = hn::Load(kTag, values + i + v * kLanes);
        sums[v] = PlusProduct(value, value, sums[v]);
      }
    }
    std::array<float, kLineFloats> partial{};
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], kTag, partial.data() + v * kLanes);
    for (const float sum : partial) total += sum;
  }
  return total;
}

HWY_INLINE Vector Splat(double value) { return hn::Set(kTag, static_cast<float>(value)); }

// Sets each weight to `step(index, weight, gradient)`, where the gradient is scaled and has `decay`
// times the weight added.
template <typename Step>
HWY_INLINE void StepEach(const FlatSpan& s, float gradient_scale, double decay, const Step& step) {
  const Vector scales = Splat(gradient_scale);
  const Vector decays = Splat(decay);
  for (int64_t i = 0; i < s.size; i += kLanes) {
    const Vector weight = hn::Load(kTag, s.weights + i);
    const Vector gradient = hn::Mul(hn::Load(kTag, s.gradients + i), scales);
    hn::Store(hn::Zero(kTag), kTag, s.gradients + i);
    hn::Store(step(i, weight, PlusProduct(decays, weight, gradient)), kTag, s.weights + i);
  }
}

void Average(double decay, int64_t number, const float* weights, float* average, int64_t size) {
  if (number == 1) {
    std::copy_n(weights, size, average);
    return;
  }
  const Vector share = Splat(1 - decay);
  for (int64_t i = 0; i < size; i += kLanes) {
    const Vector before = hn::Load(kTag, average + i);
    hn::Store(PlusProduct(share, hn::Sub(hn::Load(kTag, weights + i), before), before), kTag,
              average + i);
  }
}

void Optimize(const StepArgs& update, float gradient_scale, const FlatSpan& stretch) {
  // Copies, which the stores below cannot alias.
  const FlatSpan s = stretch;
  const StepRule optimizer = update.rule;
  if (optimizer.type == Optimizer::kSgd) {
    const Vector lr = Splat(update.lr);
    const Vector momentum = Splat(optimizer.momentum);
    StepEach(s, gradient_scale, optimizer.weight_decay,
             [&](int64_t i, Vector weight, Vector gradient) HWY_ATTR {
               if (optimizer.momentum == 0) return LessProduct(lr, gradient, weight);
               const Vector velocity =
                   PlusProduct(momentum, hn::Load(kTag, s.first_moment + i), gradient);
               hn::Store(velocity, kTag, s.first_moment + i);
               return LessProduct(
                   lr, optimizer.nesterov ? PlusProduct(momentum, velocity, gradient) : velocity,
                   weight);
             });
    return;
  }

  const Vector beta1 = Splat(optimizer.momentum);
  const Vector beta2 = Splat(optimizer.beta2);
  const Vector rest1 = Splat(1 - optimizer.momentum);
  const Vector rest2 = Splat(1 - optimizer.beta2);
  const bool decoupled = optimizer.type == Optimizer::kAdamW;
  const auto number = static_cast<double>(update.number);
  // Both bias corrections are folded into the step's size and epsilon.
  const double root_correction = std::sqrt(1 - std::pow(optimizer.beta2, number));
  const Vector size =
      Splat(update.lr * root_correction / (1 - std::pow(optimizer.momentum, number)));
  const Vector epsilon = Splat(optimizer.epsilon * root_correction);
  const Vector shrink = Splat(decoupled ? 1 - update.lr * optimizer.weight_decay : 1);
  StepEach(s, gradient_scale, decoupled ? 0 : optimizer.weight_decay,
           [&](int64_t i, Vector weight, Vector gradient) HWY_ATTR {
             const Vector first =
                 PlusProduct(beta1, hn::Load(kTag, s.first_moment + i), hn::Mul(rest1, gradient));
             const Vector second = PlusProduct(beta2, hn::Load(kTag, s.second_moment + i),
                                               hn::Mul(hn::Mul(rest2, gradient), gradient));
             hn::Store(first, kTag, s.first_moment + i);
             hn::Store(second, kTag, s.second_moment + i);
             return LessProduct(size, hn::Div(first, hn::Add(hn::Sqrt(second), epsilon)),
                                hn::Mul(weight, shrink));
           });
}
