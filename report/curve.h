#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace muster {

// A line to be drawn, downsampled to bounded memory: each point of a long curve is the weighted
// mean of a run of consecutive values. One thread at a time may call it.
class Curve {
 public:
  struct Point {
    double x = 0;  // The last `x` of the point's run.
    double y = 0;
    double weight = 0;
    int64_t values = 0;
  };

  // Adds a value. `x` must not decrease from call to call. Values at one `x` are averaged, and one
  // that is not finite is left out.
  void Add(double x, double y, double weight = 1) {
    if (!std::isfinite(y) || !(weight > 0)) return;
    const bool again = !points_.empty() && points_.back().x == x;
    if (again || (!points_.empty() && points_.back().values < run_)) {
      return Merge({x, y, weight, again ? 0 : 1}, points_.back());
    }
    if (points_.size() == kMostPoints) Halve();
    points_.push_back({x, y, weight, 1});
  }

  void DropAfter(double x) {
    while (!points_.empty() && points_.back().x > x) points_.pop_back();
  }

  const std::vector<Point>& points() const { return points_; }
  // How many values each full point averages.
  int64_t run() const { return run_; }

 private:
  static constexpr size_t kMostPoints = 1000;

  static void Merge(const Point& next, Point& into) {
    into.x = next.x;
    into.weight += next.weight;
    into.y += (next.y - into.y) * next.weight / into.weight;
    into.values += next.values;
  }

  void Halve() {
    for (size_t i = 0; i < kMostPoints / 2; ++i) {
      points_[i] = points_[2 * i];
      Merge(points_[2 * i + 1], points_[i]);
    }
    points_.resize(kMostPoints / 2);
    run_ *= 2;
  }

  std::vector<Point> points_;
  int64_t run_ = 1;
};

}  // namespace muster
