#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/backend.h"
#include "muster/v1/spec.pb.h"

// The table of model types. It is all that the programs know of a family outside its rules, its
// folder and the worker's factory; docs/extending.md says how to add a row.
namespace muster {

enum class DataKind : uint8_t { kTable, kSeries };

// A value of `model.type`.
struct ModelType {
  // A backend that can compute the model, with the precisions that it has for it.
  struct Support {
    Backend backend;
    std::vector<Precision> precisions;
  };

  std::string_view name;
  DataKind data = DataKind::kTable;
  bool is_default = false;  // It is the default type for jobs on its kind of data.
  bool from_file = false;   // The user brings the model, in `model.path`.
  bool trains = true;       // A job may ask for it. Otherwise only a search makes it.
  bool has_knots = false;   // Its schema cuts each number into bins.
  // The keys of `model` that the type takes; any other is refused. The shaping keys give the
  // weights their shapes and meaning, so a job with train.init_from inherits them and may not
  // change them.
  std::vector<std::string_view> shaping_keys;
  std::vector<std::string_view> other_keys;
  std::vector<Support> backends;  // The preferred first.

  bool Takes(std::string_view key) const;
  // Whether `backend` can compute the model in `precision`. The arguments are names as in a job
  // file, and an empty one stands for any.
  bool Supports(std::string_view backend, std::string_view precision) const;
};

std::span<const ModelType> ModelTypes();

// Returns the row of a job's type, or null if no type has that name. Of a name that has a row for
// each kind of data, it is the one for the job's.
const ModelType* FindModelType(const v1::JobSpec& spec);

// Gives a job a type of the table, and clears the keys of `model` that this does not take.
void ChangeModelType(std::string_view name, v1::JobSpec& spec);

// The names of the types for which `wanted` holds, in the table's order.
std::vector<std::string> ModelTypeNames(const std::function<bool(const ModelType&)>& wanted);

// The type of a job that names none.
const ModelType& DefaultModelType(const v1::JobSpec& spec);

// Whether a job's data is series, as it is for any forecasting model.
bool IsForecast(const v1::JobSpec& spec);

// Whether the job's type is one whose model the user brings.
bool IsUserModel(const v1::JobSpec& spec);

// The name of the backend that computes a job on `device`: the one that the job asks for, or else
// the first of its type's backends that runs there in the job's precision, or failing that the
// first of them all. Empty for an unknown type.
std::string BackendOf(const v1::JobSpec& spec, std::string_view device);

}  // namespace muster
