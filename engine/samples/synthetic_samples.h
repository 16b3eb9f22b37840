#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/base/hash.h"
#include "core/data/schema.h"
#include "engine/api/samples.h"

namespace muster {

// Random samples, for checking and timing a device. A model adds the arrays that it takes. Their
// values depend on nothing but the order of those calls.
class SyntheticSamples : public Samples {
 public:
  // Each sample has the weight `weight`.
  SyntheticSamples(int64_t count, float weight);

  // Adds an array whose values are uniform in [least, most), and rounded down if `T` is an integer
  // or `whole` is set.
  template <typename T>
  void Add(std::string_view name, int width, double least, double most, bool whole = false) {
    for (T& value : all_.Reserve<T>(name, width)) {
      const double drawn = least + (most - least) * UnitInterval(Draw(0, drawn_++));
      value = static_cast<T>(whole ? std::floor(drawn) : drawn);
    }
  }

  // Adds kCategoriesArray. The columns share the slots equally.
  void AddCategories(const InputShape& shape);

  int64_t size() const override { return all_.rows(); }
  bool held() const override { return true; }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;

 private:
  Batch all_;
  uint64_t drawn_ = 0;
};

}  // namespace muster
