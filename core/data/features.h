#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/data/block.h"
#include "core/data/schema.h"

// Feature encoding: turns the raw rows of a block into a model's inputs, targets and weights.
namespace muster {

// The bytes of a value that has no fixed size: a ragged list's floats, or an image's file. Copies
// of a sample share them.
using Item = std::shared_ptr<const std::string>;

// Samples ready for a model, row by row.
struct EncodedRows {
  std::vector<uint64_t> ids;
  std::vector<float> numbers;
  // A slot for each categorical column of each row. The one-hot columns come first, with their
  // slots numbered across all of them, and then the embedded columns, numbered across the table of
  // embeddings. -1 is a category that training never saw.
  std::vector<int32_t> categories;
  std::vector<float> targets;  // For each row its scaled numbers, or a class's index.
  std::vector<float> weights;  // Empty if all are 1.
  std::vector<Item> items;  // For each row its ragged lists, a target's last, and then its images.
};

// The largest weight of a sample. It is small enough for a batch's weights, each times its class's
// weight, to add up in float32.
inline constexpr double kMaxWeight = 1e12;

inline bool IsWeight(double weight) { return weight >= 0 && weight <= kMaxWeight; }

// How a stage encodes its targets and its samples' weights.
struct Supervision {
  bool targets = true;                        // If false, every target is 0.
  std::map<std::string, std::string> labels;  // Renames labels to classes.
  std::string weight;                         // The column of weights. If it is absent, all are 1.
  std::vector<double> class_weights;          // One for each class, or empty.
  bool shares = false;                        // Each of the schema's `targets` must be from 0 to 1.
  int64_t first_id = 0;  // What a row's number in its dataset is added to, to give its sample's id.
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

  // ForEachUnseen calls `visit` for each value in the rows `ids` of a kind that training did not
  // have: a new category, with its name, or a missing value, with nullopt.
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

  // A feature, bound to the dataset's column that holds it.
  struct Binding {
    const Feature* feature = nullptr;
    size_t column = 0;
    int64_t first_id = 0;
    absl::flat_hash_map<std::string, int32_t> index_of_word;
    absl::flat_hash_map<double, int32_t> index_of_number;

    int32_t IndexOf(const std::string& word) const;
    std::vector<int32_t> Categories(const Block& block, std::span<const uint64_t> ids) const;
    Values Numbers(const Block& block) const;
    absl::Status Scale(const Block& block, std::span<const uint64_t> ids, float* out, size_t stride,
                       size_t flags) const;
    absl::Status CopyTensor(const Block& block, uint64_t id, const TensorType& type,
                            float* out) const;
    absl::Status CopyTensors(const Block& block, std::span<const uint64_t> ids, float* out,
                             size_t stride) const;
    absl::Status MakeItems(const Block& block, std::span<const uint64_t> ids, Item* out,
                           size_t stride) const;
    void Rename(const std::map<std::string, std::string>& labels);
  };

  using ColumnIndexes = absl::flat_hash_map<std::string_view, size_t>;

  absl::StatusOr<Binding> Bind(const Feature& feature, std::span<const Column> columns,
                               const ColumnIndexes& places);
  absl::Status EncodeTargets(const Block& block, std::span<const uint64_t> ids,
                             std::vector<float>& out) const;
  absl::Status EncodeTensorTargets(const Block& block, std::span<const uint64_t> ids,
                                   EncodedRows& out) const;
  absl::Status EncodeWeights(const Block& block, EncodedRows& out) const;

  InputShape shape_;
  int64_t first_id_ = 0;
  std::vector<Binding> features_;
  std::optional<Binding> target_;
  std::vector<Binding> targets_;
  bool ragged_target_ = false;
  bool shares_ = false;
  std::string weight_name_;
  std::optional<size_t> weight_;
  std::vector<double> class_weights_;
  std::vector<bool> used_;
};

}  // namespace muster
