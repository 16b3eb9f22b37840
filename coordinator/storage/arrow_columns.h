#pragma once

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "arrow/type_fwd.h"
#include "core/base/status.h"
#include "core/data/block.h"
#include "core/order/step_plan.h"

// From Arrow's arrays to the columns of a block.
namespace muster {

// Fails for a type that a dataset cannot hold.
absl::StatusOr<Column> ColumnOf(const arrow::Field& field);

// Of all the text columns.
int64_t TextBytes(const arrow::RecordBatch& batch, Range rows);

// One column of the block that is being filled.
struct ColumnCutter {
  Column column;
  absl::flat_hash_map<std::string, int32_t> codes;
  // The hashes of its texts so far, if their number is limited.
  std::optional<absl::flat_hash_set<size_t>> distinct;

  // Fills it up to `rows` with missing values.
  void Pad(int64_t rows, BlockColumn& values) const;
  void Append(const arrow::Array& array, Range rows, BlockColumn& values);
};

}  // namespace muster
