#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/series/window_spec.h"

// Sliding windows over time series, and the scale of each window.
namespace muster {

// The series of one split, on their grids. A point's row is its place among them all.
struct SeriesPoints {
  std::vector<SeriesEntry> series;
  std::vector<double> target;     // NaN is a gap.
  std::vector<float> covariates;  // Row by row: a scaled number or a category's slot, or NaN.
  std::vector<uint64_t> origins;  // The windows' ids, ascending.
};

// In a window that has a scale of its own, scaled lags and targets are clamped to these limits, so
// that a spike after a flat stretch cannot swamp the window's steps, or its batch.
inline constexpr float kLargestLag = 20;
inline constexpr float kLargestTarget = 1000;
// When all windows share one scale, values are only kept within the range of float32.
inline constexpr float kLargestFloat = 1e30F;

// Only a window with a value this many deviations from its mean is searched for spikes.
inline constexpr double kLeastSpikeDeviations = 2.5;
// A spike is limited to this many times the distance from the median that the other values reach.
inline constexpr double kSpikeReach = 3;
// A window's level and spread are divided by this, to be about as large as its other inputs.
inline constexpr double kLevelDivisor = 4;

struct MedianSpread {
  double median;
  double spread;
};

// Returns the value at rank `middle` of those that are not gaps, and how far from it they lie at
// the most, but for the `spikes` furthest.
MedianSpread SpreadWithout(int64_t spikes, std::span<const double> values, int64_t middle);

// What a split's windows are cut for. A held-out window has a forecast's shape, and all its points
// count alike.
enum class WindowUse : uint8_t { kTraining, kHeldOut };

// One window, and all that is known of it at its origin.
struct Window {
  const SeriesEntry* series;
  int64_t origin;
  double last;  // The latest value before the origin.
  double mean;
  double center;
  double scale;
  bool nonnegative;  // Neither training nor this window has seen a value below zero.
};

// Holds a split's series, and cuts windows from them on demand, at a cost that does not depend on a
// series' length. Any thread may call it.
class Windows {
 public:
  // Each origin must have a value before it.
  Windows(WindowSpec spec, std::shared_ptr<const SeriesPoints> points)
      : spec_(std::move(spec)), points_(std::move(points)), origins_(points_, &points_->origins) {}
  Windows(WindowSpec spec, SeriesPoints points)
      : Windows(std::move(spec), std::make_shared<const SeriesPoints>(std::move(points))) {}

  // The same origins of the same series, as a model with another spec cuts them.
  Windows For(WindowSpec spec) const {
    Windows other = *this;
    other.spec_ = std::move(spec);
    return other;
  }
  // Some of the same windows, in order.
  Windows Only(std::vector<uint64_t> origins) const {
    Windows other = *this;
    other.origins_ = std::make_shared<const std::vector<uint64_t>>(std::move(origins));
    return other;
  }
  const SeriesPoints& points() const { return *points_; }

  const WindowSpec& spec() const { return spec_; }
  const std::vector<SeriesEntry>& series() const { return points_->series; }
  const std::vector<uint64_t>& origins() const { return *origins_; }

  Window At(uint64_t id) const { return At(SeriesOf(id), static_cast<int64_t>(id)); }
  Window At(const SeriesEntry& series, int64_t origin) const;
  // The window as it would be if `last` and `values`, which give it its scale, came before it.
  Window Scaled(const SeriesEntry& series, int64_t origin, double last,
                std::span<const double> values) const;
  const SeriesEntry& SeriesOf(uint64_t id) const;
  // Returns the target at `row`, or NaN for a gap and for a row that is not of this series.
  double Target(const SeriesEntry& series, int64_t row) const {
    return row >= series.rows.begin && row < series.rows.end ? points_->target[row]
                                                             : kMissingNumber;
  }
  // The seasonal naive forecast: the latest value before the origin that is a whole number of
  // seasons before the point `ahead`, or else the window's last value.
  double SeasonalNaive(const Window& window, int ahead) const;
  // Returns the covariates at `row`, or null for a row that is not of this series.
  const float* Covariates(const SeriesEntry& series, int64_t row) const {
    const bool inside = row >= series.rows.begin && row < series.rows.end;
    return inside ? points_->covariates.data() + row * spec_.covariates() : nullptr;
  }
  // Starts to bring the targets, or the covariates, of some rows into the cache. They may be any.
  void PrefetchTargets(Range rows) const { Prefetch(points_->target, rows); }
  void PrefetchCovariates(Range rows) const {
    Prefetch(points_->covariates, {rows.begin * spec_.covariates(), rows.end * spec_.covariates()});
  }

 private:
  template <typename T>
  static void Prefetch(const std::vector<T>& values, Range places) {
    const int64_t end = std::min(places.end, std::ssize(values));
    for (int64_t at = std::max<int64_t>(0, places.begin); at < end; at += 64 / sizeof(T))
      __builtin_prefetch(&values[at]);
  }

  WindowSpec spec_;
  std::shared_ptr<const SeriesPoints> points_;
  std::shared_ptr<const std::vector<uint64_t>> origins_;
};

}  // namespace muster
