#pragma once

#include <vector>

#include "engine/api/samples.h"
#include "engine/forecast/window_batch.h"
#include "engine/forecast/window_features.h"
#include "engine/forecast/windows.h"

namespace muster {

// The data loader of a recurrent forecaster: it cuts a split's windows into batches, with the
// arrays of window_batch.h. A held-out window's lead is masked. It borrows `windows`.
class WindowSamples : public Samples {
 public:
  WindowSamples(const Windows& windows, WindowUse use);

  int64_t size() const override { return std::ssize(windows_.origins()); }
  bool held() const override { return true; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;

 private:
  // A window reads from all over its series, so its waits for memory had best overlap.
  void Prefetch(int64_t origin) const;
  // CutLags and CutFeatures each write their part of every step's inputs, starting at `inputs`, and
  // return where the next part starts.
  float* CutLags(const Window& window, float* inputs);
  float* CutFeatures(const Window& window, float* inputs) const;
  // Returns the number of steps that are observed.
  float CutTargets(const Window& window, float* targets, float* observed) const;

  // Returns the limit on scaled values: `own` if each window has its own scale, else kLargestFloat.
  float Largest(float own) const;

  const Windows& windows_;
  const WindowSpec& spec_;
  WindowUse use_;
  WindowShape shape_;
  int64_t width_;  // The number of inputs in one step.
  int embedded_columns_;
  std::vector<float> scaled_;  // The points that a window's lags reach.
  Calendar calendar_;
};

}  // namespace muster
