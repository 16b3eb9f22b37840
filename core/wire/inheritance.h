#pragma once

#include <string>

#include "muster/v1/job.pb.h"

namespace muster {

// Gives a job that starts from `model` the keys of that model's job which it leaves out, and which
// shape the model or its inputs. Returns a key that it sets to something that the weights would not
// fit, or else nothing.
std::string Inherit(const v1::TrainedModel& model, v1::JobSpec& spec);

}  // namespace muster
