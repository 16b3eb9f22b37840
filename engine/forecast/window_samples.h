#pragma once

#include <cmath>
#include <vector>

#include "engine/api/samples.h"
#include "engine/forecast/window_batch.h"
#include "engine/forecast/windows.h"

namespace muster {

// A split's windows as batches, with the arrays of window_batch.h. It borrows `windows`.
class WindowSamples : public Samples {
 public:
  // Held-out windows have a forecast's shape, and their lead is masked.
  enum class Use : uint8_t { kTraining, kHeldOut };

  WindowSamples(const Windows& windows, Use use);

  int64_t size() const override { return std::ssize(windows_.origins()); }
  bool held() const override { return true; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;

 private:
  // The point whose calendar inputs a place in `calendars_` holds.
  struct Dated {
    double anchor = NAN;
    bool month_end = false;
    int64_t position = 0;

    bool operator==(const Dated&) const = default;
  };

  // Each of these writes some of every step's inputs, from `inputs` on, and returns the next place.
  float* CutLags(const Window& window, float* inputs);
  float* CutCalendar(const Window& window, float* inputs);
  float* CutFeatures(const Window& window, float* inputs) const;
  // Returns the number of steps that are observed.
  float CutTargets(const Window& window, float* targets, float* observed) const;
  void CutCategories(const Window& window, int32_t* slots) const;

  // A sine and a cosine for each cycle. Dates and sines cost more than a small model's step, so
  // recent ones are kept.
  const float* CalendarAt(const SeriesEntry& series, int64_t row);

  float Largest(float own) const;

  const Windows& windows_;
  const WindowSpec& spec_;
  Use use_;
  WindowShape shape_;
  int64_t width_;  // Of a step's inputs.
  int embedded_columns_;
  std::vector<float> scaled_;  // The points that a window's lags reach.
  std::vector<Dated> dated_;
  std::vector<float> calendars_;
};

}  // namespace muster
