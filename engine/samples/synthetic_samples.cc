#include "engine/samples/synthetic_samples.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/hash.h"

namespace muster {
namespace {

class MadeUpSamples : public Samples {
 public:
  MadeUpSamples(int64_t count, float weight) {
    all_.ids.resize(count);
    std::iota(all_.ids.begin(), all_.ids.end(), 0);
    all_.weights.assign(count, weight);
  }

  // Values are uniform in [least, most), and rounded down if `T` or `whole` asks for that.
  template <typename T>
  void Add(std::string_view name, int width, double least, double most, bool whole = false) {
    for (T& value : all_.Reserve<T>(name, width)) {
      const double drawn = least + (most - least) * UnitInterval(Draw(0, drawn_++));
      value = static_cast<T>(whole ? std::floor(drawn) : drawn);
    }
  }

  // Each column has its own run of slots.
  void AddCategories(const InputShape& shape) {
    const int columns = shape.categorical_columns();
    for (int place = 0; int32_t& slot : all_.Reserve<int32_t>(kCategoriesArray, columns)) {
      const int column = place++ % columns;
      const bool one_hot = column < shape.one_hot_columns;
      const int run = one_hot ? shape.one_hot_slots / shape.one_hot_columns
                              : shape.embedded_slots / shape.embedded_columns;
      slot = (one_hot ? column : column - shape.one_hot_columns) * run +
             static_cast<int>(Draw(0, drawn_++) % run);
    }
  }

  int64_t size() const override { return all_.rows(); }
  bool held() const override { return true; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override {
    batch.CopyRows(all_, indexes);
    return absl::OkStatus();
  }

 private:
  Batch all_;
  uint64_t drawn_ = 0;
};

}  // namespace

std::unique_ptr<Samples> MakeUpSamples(const MlpConfig& model, int64_t count) {
  auto samples = std::make_unique<MadeUpSamples>(count, 1);
  samples->Add<float>(kNumbersArray, model.inputs.numbers, -2, 2);
  samples->AddCategories(model.inputs);
  samples->Add<float>(kTargetArray, 1, 0, model.outputs, model.loss == Loss::kCrossEntropy);
  return samples;
}

std::unique_ptr<Samples> MakeUpSamples(const RecurrentConfig& model, int64_t count) {
  const int steps = model.training_steps;
  auto samples = std::make_unique<MadeUpSamples>(count, static_cast<float>(steps));
  samples->Add<float>(kInputsArray, steps * model.inputs, -2, 2);
  samples->Add<float>(kTargetArray, steps, 0, 4, model.head == Head::kNegativeBinomial);
  samples->Add<float>(kObservedArray, steps, 1, 1);
  samples->Add<float>(kFrameArray, HeadFrame::kFloats, 1, 1);
  samples->AddCategories(
      {.embedded_columns = model.embedded_columns, .embedded_slots = model.embedded_slots});
  samples->Add<int32_t>(kKeyArray, 1, 0, INT32_MAX);
  return samples;
}

}  // namespace muster
