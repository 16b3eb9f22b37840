#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace muster {

// A Prometheus metric with its current values. It is a counter if its name ends in "_total", and
// otherwise a gauge.
struct Metric {
  struct Series {
    std::vector<std::pair<std::string, std::string>> labels;
    double value = 0;
  };

  std::string name;
  std::string help;
  std::vector<Series> series;
};

// An HTTP server that serves /metrics for Prometheus while it lives, on a thread that it owns. Each
// scrape asks for the values afresh, so a series that is no longer returned is gone.
class MetricsEndpoint {
 public:
  using Collect = std::function<std::vector<Metric>()>;

  // Listens on the first of `addresses` (HOST:PORT) that is free, and logs it. `collect` is called
  // on the endpoint's own thread.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(
      const std::vector<std::string>& addresses, Collect collect);

  ~MetricsEndpoint();

  // The HOST:PORT that it listens on, with the port that was chosen if 0 was asked for.
  const std::string& address() const { return address_; }

 private:
  MetricsEndpoint();

  std::shared_ptr<prometheus::Collectable> source_;
  std::unique_ptr<prometheus::Exposer> exposer_;
  std::string address_;
};

}  // namespace muster
