// Losses and their gradients. Part of kernels.cc.

// Replaces a row of logits by `weight` times the gradient, and returns the loss.
HWY_INLINE float CrossEntropy(float* logits, int classes, int label, float weight) {
  const auto load = [&](int64_t j) HWY_ATTR {
    return hn::IfThenElse(hn::FirstN(kTag, classes - j), hn::Load(kTag, logits + j),
                          hn::Neg(hn::Inf(kTag)));
  };
  Vector most = load(0);
  for (int64_t j = kLanes; j < classes; j += kLanes) most = hn::Max(most, load(j));
  most = hn::MaxOfLanes(kTag, most);
  const float margin = hn::GetLane(most) - logits[label];

  Vector total = hn::Zero(kTag);
  for (int64_t j = 0; j < classes; j += kLanes) {
    const Vector exp = ExpOfNonPositive(hn::Sub(load(j), most));
    hn::Store(exp, kTag, logits + j);
    total = hn::Add(total, exp);
  }
  total = hn::SumOfLanes(kTag, total);

  const hn::RebindToSigned<Tag> d;
  const Vector weights = hn::Set(kTag, weight);
  const Vector share = hn::Div(weights, total);
  for (int64_t j = 0; j < classes; j += kLanes) {
    const auto is_label = hn::RebindMask(kTag, hn::Eq(hn::Iota(d, j), hn::Set(d, label)));
    hn::Store(hn::MulSub(hn::Load(kTag, logits + j), share, hn::IfThenElseZero(is_label, weights)),
              kTag, logits + j);
  }
  return margin + std::log(hn::GetLane(total));
}

// Does what CrossEntropy does, with the share `smoothing` of the label spread over all classes.
float SmoothCrossEntropy(float* logits, int classes, int label, float weight, float smoothing) {
  float mean = 0;
  for (int j = 0; j < classes; ++j) mean += logits[j] / static_cast<float>(classes);
  const float more = smoothing * (logits[label] - mean);
  const float loss = CrossEntropy(logits, classes, label, weight) + more;
  for (int j = 0; j < classes; ++j) logits[j] -= weight * smoothing / static_cast<float>(classes);
  logits[label] += weight * smoothing;
  return loss;
}

constexpr int kFewClasses = 32;

// Does what CrossEntropy does for up to kLanes rows from `first` on, with a row in each lane, which
// leaves no lane idle when the classes are few. Returns the weighted sum of the losses.
HWY_FLATTEN float CrossEntropyInLanes(const Outputs outputs, int first) {
  const int rows = std::min<int>(kLanes, outputs.rows - first);
  alignas(64) std::array<float, kFewClasses * kLanes> values;
  const Matrix by_class{values.data(), kLanes};
  if (rows == kLanes) {
    // This may read the rows' padding.
    TransposeBand(outputs.values.Row(first), outputs.values.stride, (outputs.width + 3) / 4 * 4,
                  by_class);
  } else {
    for (int j = 0; j < outputs.width; ++j) {
      hn::Store(hn::Zero(kTag), kTag, by_class.Row(j));
      for (int i = 0; i < rows; ++i) by_class.Row(j)[i] = outputs.values.Row(first + i)[j];
    }
  }
  const Vector weights = hn::LoadN(kTag, outputs.weights + first, rows);
  const Vector labels = hn::LoadN(kTag, outputs.targets + first, rows);
  const auto counts = hn::Ne(weights, hn::Zero(kTag));  // A masked row may hold anything.
  const auto is_label = [&](int j) HWY_ATTR {
    return hn::Eq(labels, hn::Set(kTag, static_cast<float>(j)));
  };
  Vector most = hn::Load(kTag, by_class.data);
  for (int j = 1; j < outputs.width; ++j) most = hn::Max(most, hn::Load(kTag, by_class.Row(j)));
  Vector total = hn::Zero(kTag);
  Vector own = hn::Zero(kTag);
  for (int j = 0; j < outputs.width; ++j) {
    const Vector logit = hn::Sub(hn::Load(kTag, by_class.Row(j)), most);
    const Vector exp = ExpOfNonPositive(logit);
    own = hn::IfThenElse(is_label(j), logit, own);
    total = hn::Add(total, exp);
    hn::Store(exp, kTag, by_class.Row(j));
  }
  const Vector share = hn::Div(weights, total);
  for (int j = 0; j < outputs.width; ++j) {
    const Vector delta = hn::MulSub(hn::Load(kTag, by_class.Row(j)), share,
                                    hn::IfThenElseZero(is_label(j), weights));
    hn::Store(hn::IfThenElseZero(counts, delta), kTag, by_class.Row(j));
  }
  for (int i = 0; i < rows; ++i) {
    float* const row = outputs.values.Row(first + i);
    for (int j = 0; j < outputs.width; ++j) row[j] = by_class.Row(j)[i];
  }
  const Vector log = hn::IfThenElse(hn::IsNaN(total), total, hn::Log(kTag, total));
  return hn::ReduceSum(kTag, hn::IfThenElseZero(counts, hn::Mul(weights, hn::Sub(log, own))));
}

double DifferentiateLoss(Loss loss, const Outputs& outputs) {
  double sum = 0;
  if (loss == Loss::kCrossEntropy && outputs.smoothing == 0 && outputs.width <= kFewClasses) {
    for (int row = 0; row < outputs.rows; row += kLanes) sum += CrossEntropyInLanes(outputs, row);
    return sum;
  }
  for (int row = 0; row < outputs.rows; ++row) {
    float* values = outputs.values.Row(row);
    const float weight = outputs.weights[row];

    if (weight == 0) {  // Masked, so its target may be anything.
      std::fill_n(values, outputs.width, 0);
    } else if (loss == Loss::kCrossEntropy) {
      const auto label = static_cast<int>(outputs.targets[row]);
      sum += weight * (outputs.smoothing == 0 ? CrossEntropy(values, outputs.width, label, weight)
                                              : SmoothCrossEntropy(values, outputs.width, label,
                                                                   weight, outputs.smoothing));
    } else {
      const float share = weight / static_cast<float>(outputs.width);
      const float* targets = outputs.targets + int64_t{row} * outputs.width;
      for (int j = 0; j < outputs.width; ++j)
        sum += share * DifferentiateNumber(loss, values[j], targets[j], share);
    }
  }
  return sum;
}

QuantileSums DifferentiateQuantiles(const Quantiles& quantiles) {
  // The loss's slopes for a quantile that is too high, and too low. A lane without a level has
  // none.
  alignas(64) std::array<float, kLineFloats> falls{};
  alignas(64) std::array<float, kLineFloats> rises{};
  for (size_t lane = 0; const float level : quantiles.levels) {
    falls[lane] = quantiles.factor * (1 - level);
    rises[lane++] = -quantiles.factor * level;
  }
  const Vector spread = hn::Set(kTag, quantiles.spread);
  Vector loss = hn::Zero(kTag);
  Vector by_spread = hn::Zero(kTag);
  for (int64_t step = 0; step < quantiles.steps; ++step) {
    float* const offsets = quantiles.offsets + step * kLineFloats;
    const Vector residual = hn::Set(kTag, quantiles.targets[step] - quantiles.locations[step]);
    Vector by_location = hn::Zero(kTag);
    for (int64_t j = 0; j < kLineFloats; j += kLanes) {
      const Vector offset = hn::Load(kTag, offsets + j);
      const Vector over = hn::NegMulAdd(spread, offset, residual);
      const Vector slope =
          hn::Mul(hn::Set(kTag, quantiles.weights[step]),
                  hn::IfThenElse(hn::Lt(over, hn::Zero(kTag)), hn::Load(kTag, &falls[j]),
                                 hn::Load(kTag, &rises[j])));
      loss = hn::NegMulAdd(slope, over, loss);
      by_spread = hn::MulAdd(slope, offset, by_spread);
      by_location = hn::Add(by_location, slope);
      hn::Store(hn::Mul(slope, spread), kTag, offsets + j);
    }
    quantiles.locations[step] = hn::ReduceSum(kTag, by_location);
  }
  return {hn::ReduceSum(kTag, loss), hn::ReduceSum(kTag, by_spread)};
}
