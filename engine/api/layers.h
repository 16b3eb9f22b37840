#pragma once

#include <cstdint>

// The kinds of layer and loss from which the built-in models are made, and which the kernels know.
namespace muster {

enum class Activation : uint8_t { kRelu, kTanh, kSigmoid, kGelu, kSilu, kSelu };

// kBce is binary cross-entropy on logits. kModel stands for a user's own loss, on outputs that
// Muster cannot score.
enum class Loss : uint8_t { kCrossEntropy, kMse, kMae, kHuber, kBce, kModel };

// A recurrent cell. Each computes what its namesake in torch.nn does; kRnn has tanh.
enum class Cell : uint8_t { kRnn, kLstm, kGru };

// A forecaster's output layer: what its outputs for one point mean, and so their loss.
enum class Head : uint8_t { kMse, kMae, kHuber, kNormal, kStudentT, kNegativeBinomial };

// The number of a head's outputs for one point.
constexpr int OutputsOf(Head head) {
  if (head == Head::kStudentT) return 3;
  return head == Head::kNormal || head == Head::kNegativeBinomial ? 2 : 1;
}

// Added to the scale of a head's distribution. Without it, flat and very smooth series would drown
// the others' gradients.
inline constexpr float kLeastSpread = 0.02F;
// Added to a count's relative mean, and to its dispersion.
inline constexpr float kLeastRate = 1e-4F;

}  // namespace muster
