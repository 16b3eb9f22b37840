#pragma once

#include <memory>

#include "client/predict/kept_columns.h"
#include "client/predict/row_writer.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Turns what workers predicted into the rows of the output.
class PredictionRows {
 public:
  // Borrows `kept`.
  static std::unique_ptr<PredictionRows> For(const v1::TrainedModel& model, KeptColumns& kept);

  virtual ~PredictionRows() = default;

  // Its types are final once the source is drained.
  virtual RowWriter::Layout Layout() const = 0;
  // Takes a job's parts in order, and returns the number of rows that one gave.
  virtual absl::StatusOr<int64_t> Write(const v1::Predictions& part, RowWriter& writer) = 0;
};

}  // namespace muster
