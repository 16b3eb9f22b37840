#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/data/block.h"
#include "core/data/schema.h"

namespace muster {

// Samples ready for a model, row by row.
struct EncodedRows {
  std::vector<uint64_t> ids;
  std::vector<float> numbers;
  // The slots of the one-hot columns, counted across all their runs, then those of the embedded
  // columns, counted likewise. -1 is a category that training never saw.
  std::vector<int32_t> categories;
  std::vector<float> targets;  // A scaled number, or a class's index.
  std::vector<float> weights;  // Empty if all are 1.
};

// Small enough for a batch's weights, times a class's, to add up in float32.
inline constexpr double kMaxWeight = 1e12;

inline bool IsWeight(double weight) { return weight >= 0 && weight <= kMaxWeight; }

// What a stage needs of the columns that are not features.
struct Supervision {
  bool targets = true;                        // Without, every target is 0.
  std::map<std::string, std::string> labels;  // Renames labels to classes.
  std::string weight;                         // A column. If there is none such, all are 1.
  std::vector<double> class_weights;          // For each class, or empty.
};

// Applies a schema to the blocks of one dataset. Any thread may call it.
class FeatureEncoder {
 public:
  // `columns` are the dataset's. `schema` must outlive the encoder.
  static absl::StatusOr<FeatureEncoder> Create(const Schema& schema, const Supervision& supervision,
                                               std::span<const Column> columns);

  // For each of the dataset's columns, whether Encode reads it.
  const std::vector<bool>& used() const { return used_; }

  // Sets `out` to the rows `ids` of `block`, of which there is at least one. An error names the
  // row, counted from 1, and the column.
  absl::Status Encode(const Block& block, std::span<const uint64_t> ids, EncodedRows& out) const;

  // Calls `visit` for each value in those rows of a kind that training did not have: a new
  // category, with its name, or a gap, with nothing.
  using Unseen = std::function<void(const Feature&, const std::optional<std::string>&)>;
  void ForEachUnseen(const Block& block, std::span<const uint64_t> ids, const Unseen& visit) const;

 private:
  // One element of a numeric column of a block, by sample id.
  struct Values {
    const double* first;
    size_t stride;
    uint64_t first_id;

    double operator[](uint64_t id) const { return first[(id - first_id) * stride]; }
  };

  struct Binding {
    const Feature* feature = nullptr;
    size_t column = 0;
    absl::flat_hash_map<std::string, int32_t> index_of_word;
    absl::flat_hash_map<double, int32_t> index_of_number;

    int32_t IndexOf(const std::string& word) const;
    std::vector<int32_t> Categories(const Block& block, std::span<const uint64_t> ids) const;
    Values Numbers(const Block& block) const;
    absl::Status Scale(const Block& block, std::span<const uint64_t> ids, float* out, size_t stride,
                       size_t flags) const;
    absl::Status CopyTensors(const Block& block, std::span<const uint64_t> ids, float* out,
                             size_t stride) const;
    void Rename(const std::map<std::string, std::string>& labels);
  };

  using ColumnIndexes = absl::flat_hash_map<std::string_view, size_t>;

  absl::StatusOr<Binding> Bind(const Feature& feature, std::span<const Column> columns,
                               const ColumnIndexes& places);
  absl::Status EncodeTargets(const Block& block, std::span<const uint64_t> ids,
                             std::vector<float>& out) const;
  absl::Status EncodeWeights(const Block& block, EncodedRows& out) const;

  InputShape shape_;
  std::vector<Binding> features_;
  std::optional<Binding> target_;
  std::string weight_name_;
  std::optional<size_t> weight_;
  std::vector<double> class_weights_;
  std::vector<bool> used_;
};

}  // namespace muster
