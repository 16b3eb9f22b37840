#include "core/rpc/metrics_endpoint.h"

#include <exception>

#include "core/base/logging.h"
#include "core/rpc/address.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"
#include "prometheus/metric_family.h"

namespace muster {
namespace {

class Source : public prometheus::Collectable {
 public:
  explicit Source(MetricsEndpoint::Collect collect) : collect_(std::move(collect)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    std::vector<prometheus::MetricFamily> families;
    for (const Metric& metric : collect_()) {
      const bool counter = metric.name.ends_with("_total");
      prometheus::MetricFamily& family = families.emplace_back(
          metric.name, metric.help,
          counter ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge);
      for (const Metric::Series& series : metric.series) {
        prometheus::ClientMetric& out = family.metric.emplace_back();
        for (const auto& [name, value] : series.labels) out.label.push_back({name, value});
        (counter ? out.counter.value : out.gauge.value) = series.value;
      }
    }
    return families;
  }

 private:
  MetricsEndpoint::Collect collect_;
};

}  // namespace

MetricsEndpoint::MetricsEndpoint() = default;
MetricsEndpoint::~MetricsEndpoint() = default;

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(
    const std::vector<std::string>& addresses, Collect collect) {
  std::unique_ptr<MetricsEndpoint> endpoint(new MetricsEndpoint);
  endpoint->source_ = std::make_shared<Source>(std::move(collect));
  for (const std::string& address : addresses) {
    MUSTER_RETURN_IF_ERROR(At("--metrics-listen", CheckAddress(address)));
    try {
      endpoint->exposer_ = std::make_unique<prometheus::Exposer>(address, /*num_threads=*/1);
    } catch (const std::exception&) {
      continue;
    }
    endpoint->exposer_->RegisterCollectable(endpoint->source_);
    endpoint->address_ =
        absl::StrCat(HostOf(address), ":", endpoint->exposer_->GetListeningPorts().front());
    Log().Info("serving metrics at http://" + endpoint->address_ + "/metrics");
    return endpoint;
  }
  return Invalid("cannot serve metrics on ", addresses.front(),
                 ": it is in use, or is not an address of this machine. Set --metrics-listen.");
}

}  // namespace muster
