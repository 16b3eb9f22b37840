#pragma once

#include <cmath>
#include <vector>

#include "engine/api/samples.h"
#include "engine/forecast/window_batch.h"
#include "engine/forecast/windows.h"

namespace muster {

// The data loader for forecasting: it cuts a split's windows into batches, with the arrays of
// window_batch.h. It borrows `windows`.
class WindowSamples : public Samples {
 public:
  // Held-out windows have a forecast's shape, and their lead is masked.
  enum class Use : uint8_t { kTraining, kHeldOut };

  WindowSamples(const Windows& windows, Use use);

  int64_t size() const override { return std::ssize(windows_.origins()); }
  bool held() const override { return true; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;

 private:
  // Identifies the point whose calendar inputs an entry of `calendars_` holds.
  struct CalendarKey {
    double anchor = NAN;
    bool month_end = false;
    int64_t position = 0;

    bool operator==(const CalendarKey&) const = default;
  };

  // CutLags, CutCalendar and CutFeatures each write their part of every step's inputs, starting at
  // `inputs`, and return where the next part starts.
  float* CutLags(const Window& window, float* inputs);
  float* CutCalendar(const Window& window, float* inputs);
  float* CutFeatures(const Window& window, float* inputs) const;
  // Returns the number of steps that are observed.
  float CutTargets(const Window& window, float* targets, float* observed) const;
  void CutCategories(const Window& window, int32_t* slots) const;

  // Returns a sine and a cosine for each cycle. Dates and sines cost more than a small model's
  // step, so recent results are cached.
  const float* CalendarAt(const SeriesEntry& series, int64_t row);

  // Returns the limit on scaled values: `own` if each window has its own scale, else kLargestFloat.
  float Largest(float own) const;

  const Windows& windows_;
  const WindowSpec& spec_;
  Use use_;
  WindowShape shape_;
  int64_t width_;  // The number of inputs in one step.
  int embedded_columns_;
  std::vector<float> scaled_;       // The points that a window's lags reach.
  std::vector<CalendarKey> dated_;  // The key of each entry of `calendars_`.
  std::vector<float> calendars_;    // CalendarAt's cache.
};

}  // namespace muster
