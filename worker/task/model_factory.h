#pragma once

#include <memory>
#include <vector>

#include "core/wire/dataset.h"
#include "engine/api/model.h"
#include "engine/device/device_check.h"
#include "engine/forecast/forecast_model.h"
#include "muster/v1/job.pb.h"

// Turns a job's plan into its Model. No other file of the worker names a model family. The
// functions fail on a name that only a newer Muster knows.
namespace muster {

// The model keeps `fetch`, through which it reads any files of its own.
absl::StatusOr<std::unique_ptr<TableModel>> MakeTableModel(const v1::JobPlan& plan,
                                                           const FetchBlob& fetch);

// `spec` is the plan's own model, or a member of that.
absl::StatusOr<std::unique_ptr<ForecastModel>> MakeForecastModel(const v1::JobPlan& plan,
                                                                 const v1::ModelSpec& spec);

// The small models with which a worker checks its device before it registers.
std::vector<DeviceCheckModel> ModelsForDeviceCheck();

}  // namespace muster
