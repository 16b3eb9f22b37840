#pragma once

#include <memory>

#include "client/predict/kept_columns.h"
#include "client/predict/row_writer.h"
#include "muster/v1/job.pb.h"

namespace muster {

// The decoder of a prediction job's outputs: it turns what workers predicted into the rows of the
// output file. One thread at a time may call it.
class PredictionRows {
 public:
  // Returns the decoder for a table or a forecast, as `model` needs. It borrows `kept`.
  static std::unique_ptr<PredictionRows> For(const v1::TrainedModel& model, KeptColumns& kept);

  virtual ~PredictionRows() = default;

  // The output's columns. Their types are final only once the source is drained.
  virtual RowWriter::Layout Layout() const = 0;
  // Writes the rows of one part of a job's predictions, and returns their number. Parts must come
  // in order.
  virtual absl::StatusOr<int64_t> Write(const v1::Predictions& part, RowWriter& writer) = 0;
};

}  // namespace muster
