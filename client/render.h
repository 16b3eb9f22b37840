#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "muster/v1/client_service.pb.h"

// Messages as text, for people and for programs. Each result is whole lines, with users' text made
// printable.
namespace muster {

// Cells in columns.
std::string AlignedTable(std::vector<std::vector<std::string>> rows);

// One line of JSON, with the kind of event under "event" and its fields beside that.
std::string EventJson(const v1::Event& event);
std::string JsonLine(const google::protobuf::Message& message);

// `epochs` is the job's planned number.
std::string EventText(const v1::Event& event, int64_t epochs);

std::string JobText(const v1::Job& job);
std::string JobsTable(const v1::ListJobsResponse& jobs);
std::string WorkersTable(const v1::ListWorkersResponse& workers);

// The outcome of a dry run.
std::string DryRunJson(const v1::SubmitJobResponse& response);
std::string DryRunYaml(const v1::SubmitJobResponse& response);

// "950", "12.3k", "4.56M".
std::string Abbreviate(double number);
// "12 ms", "3.4 s", "5m 06s", "2h 05m".
std::string DurationText(double seconds);

}  // namespace muster
