#pragma once

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "arrow/type_fwd.h"
#include "core/base/status.h"
#include "core/data/block.h"
#include "core/order/step_plan.h"

// Conversion of Arrow arrays to the columns of a block.
namespace muster {

// The dataset's column for an Arrow field. Fails for a type that a dataset cannot hold.
absl::StatusOr<Column> ColumnOf(const arrow::Field& field);

// The bytes of text in `rows`, summed over all the text columns, and likewise those of images.
int64_t TextBytes(const arrow::RecordBatch& batch, Range rows);
int64_t ImageBytes(const arrow::RecordBatch& batch, Range rows);

// The number of values in `rows` of an array of lists of any length.
int64_t ListValues(const arrow::Array& lists, Range rows);

// The files in `rows` of an array of images. A null gives an empty one.
std::vector<std::string_view> ImagesOf(const arrow::Array& images, Range rows);

// Builds one column of the block that is being filled.
struct ColumnBuilder {
  Column column;
  // The dictionary codes of the current block's texts.
  absl::flat_hash_map<std::string, int32_t> codes;
  // The hashes of the column's texts in all blocks so far, if their number is limited.
  std::optional<absl::flat_hash_set<size_t>> distinct;

  // Pads `values` with missing values until it has `rows` rows.
  void Pad(int64_t rows, BlockColumn& values) const;
  void Append(const arrow::Array& array, Range rows, BlockColumn& values);

 private:
  void AppendLists(const arrow::Array& array, Range rows, BlockColumn& values);
};

}  // namespace muster
