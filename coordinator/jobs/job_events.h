#pragma once

#include <span>
#include <string>
#include <vector>

#include "muster/v1/job.pb.h"

// Helpers that build a job's events for its users, and write them to the coordinator's log.
namespace muster {

v1::Event StartedEvent(const v1::Job& job, const v1::JobPlan& plan, const std::string& device);
void AppendNotices(std::span<const std::string> notices, std::vector<v1::Event>& events);
void LogEvent(const v1::Event& event);

}  // namespace muster
