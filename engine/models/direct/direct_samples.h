#pragma once

#include <span>
#include <vector>

#include "core/series/direct_layout.h"
#include "engine/api/samples.h"
#include "engine/forecast/window_features.h"
#include "engine/forecast/windows.h"

namespace muster {

// The data loader of `direct`: it cuts a split's windows into batches of DirectInputs. It borrows
// `windows`.
class DirectSamples : public Samples {
 public:
  DirectSamples(const Windows& windows, WindowUse use);

  int64_t size() const override { return std::ssize(windows_.origins()); }
  bool held() const override { return !augments_; }
  void Seek(const ReadPosition& position) override { pass_ = position.pass; }
  void BeginPass(int64_t pass) override { pass_ = pass; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;

 private:
  // Where the next of a window's inputs go.
  struct Cursor {
    float* inputs;
    float* steps;
  };

  // `count` scaled values, from `back` points before the origin on.
  std::span<const float> Past(int back, int count) const {
    return std::span(scaled_).subspan(layout_.reach - back, count);
  }
  // Reads a window's points into `points_`, as they are in the series or in the series reversed.
  void ReadPoints(const SeriesEntry& series, int64_t origin, bool reversed);
  // Gives `points_` a sudden change, as `key` draws.
  void Shock(uint64_t key);
  // Reads a window's points, augmented as the pass has it, and scales them into `scaled_`.
  Window Read(uint64_t id);
  void CutContext(const Window& window, Cursor& to) const;
  void CutSeasons(Cursor& to);
  // Fills the gaps among the profiles, and adds their median.
  void CompleteProfiles(float* profiles);
  void CutSmoothed(const Window& window, Cursor& to) const;
  void CutCovariate(const Window& window, int covariate, Cursor& to) const;
  // Adds `share` of a covariate's inputs at `offsets` from the origin to `sums`. Its inputs are
  // `input_stride` apart there, and the points `stride`.
  void AddCovariate(const Window& window, int covariate, Range offsets, float share, int64_t stride,
                    int64_t input_stride, float* sums) const;
  // Returns the number of steps that are observed.
  float CutTargets(float* targets, float* observed) const;

  const Windows& windows_;
  const WindowSpec& spec_;
  bool augments_;
  int64_t pass_ = 0;
  DirectLayout layout_;
  Calendar calendar_;
  int history_;  // The points before an origin that are read.
  // One window's history, and then its horizon. NaN is a gap.
  std::vector<double> points_;
  std::vector<float> scaled_;  // The end of those, from the layout's reach on.
  std::vector<float> rows_;    // Scratch rows, with a value for each step.
};

}  // namespace muster
