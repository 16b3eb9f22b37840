#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "core/rpc/metrics_endpoint.h"
#include "muster/v1/usage.pb.h"

namespace muster {

// Turns device stats into Prometheus gauges in base units, whose names begin with a prefix. One
// thread at a time may call it.
class DeviceMetrics {
 public:
  using Labels = decltype(Metric::Series::labels);

  explicit DeviceMetrics(std::string prefix) : prefix_(std::move(prefix)) {}

  void Add(const Labels& labels, const v1::DeviceStats& stats) {
    const auto add = [&](bool known, const char* name, const char* help, auto value) {
      if (!known) return;
      auto metric = std::ranges::find(metrics_, prefix_ + name, &Metric::name);
      if (metric == metrics_.end()) metric = metrics_.insert(metric, {prefix_ + name, help});
      metric->series.push_back({labels, static_cast<double>(value)});
    };
    add(true, "cpu_ratio", "Busy cores.", stats.cpu_percent() / 100);
    add(true, "memory_bytes", "Resident memory.", stats.memory_bytes());
    add(stats.has_gpu_percent(), "gpu_ratio", "The share of time in which the GPU ran a kernel.",
        stats.gpu_percent() / 100);
    add(stats.has_gpu_memory_bytes(), "gpu_memory_bytes", "GPU memory in use, by any process.",
        stats.gpu_memory_bytes());
    add(stats.has_gpu_power_watts(), "gpu_power_watts", "The GPU's power draw.",
        stats.gpu_power_watts());
    add(stats.has_gpu_temperature_celsius(), "gpu_temperature_celsius", "The GPU's temperature.",
        stats.gpu_temperature_celsius());
  }

  std::vector<Metric> Take() { return std::move(metrics_); }

 private:
  std::string prefix_;
  std::vector<Metric> metrics_;
};

}  // namespace muster
