#pragma once

#include <cstdint>
#include <string>

#include "muster/v1/client_service.pb.h"

// Renders Protobuf messages as text, for people and for programs. Each result is whole lines, with
// users' text made printable.
namespace muster {

// One line of JSON, with the kind of event under "event" and its fields beside that.
std::string EventJson(const v1::Event& event);
std::string JsonLine(const google::protobuf::Message& message);

// An event as text for people, or empty for an event that is only for logs. `epochs` is the job's
// planned number.
std::string EventText(const v1::Event& event, int64_t epochs);

std::string JobText(const v1::Job& job);
std::string JobsTable(const v1::ListJobsResponse& jobs);

// The outcome of a dry run.
std::string DryRunJson(const v1::SubmitJobResponse& response);
std::string DryRunYaml(const v1::SubmitJobResponse& response);

}  // namespace muster
