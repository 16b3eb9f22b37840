#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/base/status.h"
#include "core/data/schema.h"
#include "engine/api/engine.h"
#include "engine/api/scores.h"

namespace muster {

// A model's architecture, without its weights: all that a worker needs from a model family.
// docs/extending.md says how to add a family. One thread at a time may call it.
class Model {
 public:
  virtual ~Model() = default;

  // Returns an engine that holds the model's first weights.
  virtual absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) = 0;

  // Returns random samples that fit the model, for checking and timing a device.
  virtual std::unique_ptr<Samples> MakeSyntheticSamples(int64_t count) const = 0;

  // Returns what scores the model on a held-out split. Call it after MakeEngine.
  virtual std::unique_ptr<Validator> MakeValidator() const = 0;

  // Returns the bytes of model.pt, or no bytes if the model has no such form. Call it after
  // MakeEngine.
  virtual absl::StatusOr<std::string> Export(const Tensors& weights) const = 0;
};

// A model whose samples are the rows of a table. ForecastModel is its counterpart for series.
class TableModel : public Model {
 public:
  // The model's inputs and target. MakeEngine may add classes that the data lacks.
  virtual const Schema& schema() const = 0;

  // As Schema.output and Schema.raw_output in data.proto. Call it after MakeEngine.
  struct Prediction {
    std::optional<std::string> output;
    bool raw = false;
  };
  virtual Prediction prediction() const { return {}; }

  // The number of rows that are predicted at a time.
  virtual int64_t inference_rows() const { return kInferenceRows; }
};

}  // namespace muster
