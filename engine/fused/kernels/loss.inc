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

double DifferentiateLoss(Loss loss, const Outputs& outputs) {
  double sum = 0;
  for (int row = 0; row < outputs.rows; ++row) {
    float* values = outputs.values.Row(row);
    const float weight = outputs.weights[row];
    const float target = outputs.targets[row];
    if (weight == 0) {  // Masked, so its target may be anything.
      std::fill_n(values, outputs.width, 0);
    } else if (loss == Loss::kCrossEntropy) {
      sum += weight * CrossEntropy(values, outputs.width, static_cast<int>(target), weight);
    } else {
      sum += weight * DifferentiateNumber(loss, *values, target, weight);
    }
  }
  return sum;
}
