#pragma once

#include <string>
#include <string_view>

namespace muster {

// Sends the log to standard error. `level` is debug, info, warning or error.
void StartLogging(const std::string& level);

// A logger whose lines begin with the ids that they are about: "job=k3f9x2 worker=box-0 ...".
// Control characters in a message are escaped, so that users' text cannot forge a line. It is a
// value to copy, and any thread may call it.
class Log {
 public:
  Log Job(std::string_view job_id) const { return With("job", job_id); }
  Log Worker(std::string_view worker) const { return With("worker", worker); }

  void Debug(std::string_view message) const;
  void Info(std::string_view message) const;
  void Warning(std::string_view message) const;
  void Error(std::string_view message) const;

 private:
  Log With(std::string_view key, std::string_view value) const;
  std::string Line(std::string_view message) const;

  std::string ids_;
};

}  // namespace muster
