#include "core/base/logging.h"

#include "absl/log/globals.h"
#include "absl/strings/str_cat.h"
#include "core/base/wording.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace muster {

void StartLogging(const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("muster"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(level));
  // gRPC would note each failed handshake, once a second for each caller.
  if (level != "debug") absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
}

Log Log::With(std::string_view key, std::string_view value) const {
  Log log;
  log.ids_ = absl::StrCat(ids_, key, "=", value, " ");
  return log;
}

std::string Log::Line(std::string_view message) const {
  return Printable(absl::StrCat(ids_, message));
}

void Log::Debug(std::string_view message) const { spdlog::debug(Line(message)); }
void Log::Info(std::string_view message) const { spdlog::info(Line(message)); }
void Log::Warning(std::string_view message) const { spdlog::warn(Line(message)); }
void Log::Error(std::string_view message) const { spdlog::error(Line(message)); }

}  // namespace muster
