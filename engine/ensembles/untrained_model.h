#pragma once

#include <memory>
#include <string>
#include <utility>

#include "engine/forecast/forecast_model.h"

namespace muster {

// The samples of windows that are only named: a batch has their ids, and no array. It borrows
// `windows`.
class OriginSamples : public Samples {
 public:
  explicit OriginSamples(const Windows& windows) : windows_(windows) {}

  int64_t size() const override { return std::ssize(windows_.origins()); }
  bool held() const override { return true; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;

 private:
  const Windows& windows_;
};

// The base of a forecaster that is never trained itself, and so has no loss: its validator scores
// no sample. Its samples are OriginSamples.
class UntrainedModel : public ForecastModel {
 public:
  explicit UntrainedModel(WindowSpec windows) : windows_(std::move(windows)) {}

  const WindowSpec& windows() const final { return windows_; }
  std::unique_ptr<Samples> MakeSamples(const Windows& windows, WindowUse /*use*/) const final {
    return std::make_unique<OriginSamples>(windows);
  }
  std::unique_ptr<Samples> MakeSyntheticSamples(int64_t count) const final;
  std::unique_ptr<Validator> MakeValidator() const final;
  absl::StatusOr<std::string> Export(const Tensors& /*weights*/) const final { return ""; }

 private:
  WindowSpec windows_;
};

}  // namespace muster
