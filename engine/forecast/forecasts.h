#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>

#include "core/order/ledger.h"
#include "engine/api/collective.h"
#include "engine/api/samples.h"
#include "engine/forecast/quantiles.h"
#include "engine/forecast/windows.h"

namespace muster {

// A probabilistic forecast of one window, in the data's units. It borrows its values.
class Forecast {
 public:
  // `sorted` has each step's draws in ascending order.
  Forecast(const Window& window, std::span<const double> sorted, int paths)
      : window_(window), sorted_(sorted), paths_(paths) {}
  // With `whole`, quantiles are rounded.
  Forecast(const Window& window, std::span<const Knots> knots, bool whole)
      : window_(window), knots_(knots), whole_(whole) {}

  const Window& window() const { return window_; }
  double Mean(int ahead) const;
  // Of paths, it interpolates between the two nearest draws, as numpy.quantile does.
  double Quantile(int ahead, double level) const;
  Knots KnotsAt(int ahead) const;

 private:
  Window window_;
  std::span<const double> sorted_;
  size_t paths_ = 0;
  std::span<const Knots> knots_;
  bool whole_ = false;
};

// A model's forecasts of held-out windows. It borrows the windows, and one thread at a time may
// call it.
class Forecasts {
 public:
  using Visit = std::function<absl::Status(const Forecast&)>;

  explicit Forecasts(const Windows& windows) : windows_(windows) {}
  virtual ~Forecasts() = default;

  const Windows& windows() const { return windows_; }
  // Whether it gives distributions, and not single values.
  virtual bool spreads() const { return true; }
  // The windows of a batch, which is small enough for a cancelled job to stop soon.
  virtual int64_t batch_rows() const { return (1 << 15) / windows_.spec().horizon; }

  // Calls `visit` on the forecast of each window of a batch of the model's samples, in order.
  virtual absl::Status ForEachIn(const Batch& batch, const Visit& visit) = 0;
  // Does that for this member's share of `samples`, and returns the ledger of those windows.
  absl::StatusOr<Ledger> ForEach(Samples& samples, const Collective& group,
                                 const std::stop_token& stop, const Visit& visit);

 protected:
  // Refuses a value that is not finite, and keeps one that may not be negative from it.
  static absl::Status Limit(const Window& window, std::span<double> values);
  // Limits and sorts each step's knots, and visits the forecast that they make.
  absl::Status Give(const Window& window, std::span<Knots> knots, const Visit& visit) const;

 private:
  const Windows& windows_;
};

}  // namespace muster
