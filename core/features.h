#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/block.h"
#include "core/status.h"

namespace muster {

// How one column becomes model inputs, or the target.
struct Feature {
  std::string column;
  bool is_text = false;
  std::vector<std::string> categories;  // Empty for a numeric feature.
  double center = 0;
  double scale = 1;
  double fill = 0;            // Stands in for a missing number, before scaling.
  bool flag_missing = false;  // Adds an input that is 1 where the number was missing.

  bool categorical() const { return !categories.empty(); }
};

// A model's inputs are the scaled numbers, then their missing flags, then one one-hot run for each
// categorical feature, each in the order of `features`. An unknown or missing category is all
// zeros.
struct Schema {
  std::vector<Feature> features;
  Feature target;

  int numbers() const;              // Scaled numbers and flags.
  int categorical_columns() const;  // One-hot runs.
  int categories() const;           // Their total length.
  int outputs() const {
    return target.categorical() ? static_cast<int>(target.categories.size()) : 1;
  }
};

inline bool FitsFloat(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

// The name of a category that a column holds as a number: its shortest exact spelling.
std::string CategoryName(double value);

// Samples ready for a model, row by row. One-hot runs are kept as the index of their 1.
struct EncodedRows {
  std::vector<uint64_t> ids;
  std::vector<float> numbers;
  std::vector<int32_t> categories;  // Counted across all the runs; -1 for none.
  std::vector<float> targets;       // A scaled number, or a class's index.
};

// Applies a schema to the blocks of one dataset.
class FeatureEncoder {
 public:
  // `columns` names the dataset's columns. `schema` must outlive the encoder.
  static absl::StatusOr<FeatureEncoder> Create(const Schema& schema,
                                               std::span<const std::string> columns);

  // Sets `out` to the rows `ids` of `block`, of which there is at least one. An error names the
  // row, counted from 1, and the column.
  absl::Status Encode(const Block& block, std::span<const uint64_t> ids, EncodedRows& out) const;

 private:
  struct Binding {
    const Feature* feature;
    size_t column;
    absl::flat_hash_map<std::string, int32_t> index_of_word;
    absl::flat_hash_map<double, int32_t> index_of_number;

    absl::Status CheckType(const Block& block) const;
    std::vector<int32_t> Categories(const Block& block, std::span<const uint64_t> ids) const;
    absl::Status Scale(const Block& block, std::span<const uint64_t> ids, float* out,
                       size_t stride) const;
  };

  static absl::StatusOr<Binding> Bind(const Feature& feature, std::span<const std::string> columns);
  absl::Status EncodeTargets(const Block& block, std::span<const uint64_t> ids,
                             std::vector<float>& out) const;

  const Schema* schema_ = nullptr;
  std::vector<Binding> features_;
  Binding target_{};
};

}  // namespace muster
