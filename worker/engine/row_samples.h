#pragma once

#include "core/features.h"
#include "worker/engine/batch.h"

namespace muster {

// Table rows held in memory, each a sample of weight 1.
class RowSamples : public Samples {
 public:
  // Makes room for `rows` rows of `schema`.
  RowSamples(const Schema& schema, int64_t rows);

  void Append(const EncodedRows& rows);

  int64_t size() const override { return std::ssize(rows_.ids); }
  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override;

 private:
  EncodedRows rows_;
};

}  // namespace muster
