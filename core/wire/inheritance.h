#pragma once

#include <string>

#include "muster/v1/job.pb.h"

// What a job inherits from the trained model that it starts from (train.init_from).
namespace muster {

// Fills the keys that `spec` leaves out, and that shape the model or its inputs, from the job that
// trained `model`. Returns a key whose value in `spec` the weights would not fit, or an empty
// string if there is none.
std::string Inherit(const v1::TrainedModel& model, v1::JobSpec& spec);

}  // namespace muster
