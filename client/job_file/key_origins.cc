#include "client/job_file/key_origins.h"

namespace muster {

std::optional<std::string> KeyOrigins::FlagOf(std::string_view key) const {
  for (const std::string& flag : flags_) {
    if (key == flag || key.starts_with(flag + ".")) return flag;
  }
  return std::nullopt;
}

std::string KeyOrigins::Where(std::string_view key) const {
  if (const std::optional<std::string> flag = FlagOf(key)) return "--set " + *flag;
  for (std::string_view parent = key;; parent = parent.substr(0, parent.rfind('.'))) {
    if (const auto found = lines_.find(parent); found != lines_.end() && !file_.empty()) {
      return absl::StrCat(file_, ":", found->second);
    }
    // The parent may exist only because a flag set a key inside it.
    for (const std::string& flag : flags_) {
      if (flag.starts_with(absl::StrCat(parent, "."))) return "--set " + flag;
    }
    if (parent.find('.') == std::string_view::npos) return file_;
  }
}

absl::Status KeyOrigins::Locate(const absl::Status& status) const {
  if (!absl::IsInvalidArgument(status)) return status;
  const std::string_view key = status.message().substr(0, status.message().find(':'));
  if (FlagOf(key) == key) return Invalid("--set ", status.message());
  return ErrorAt(key, status.message());
}

absl::Status KeyOrigins::ErrorAt(std::string_view key, std::string_view message) const {
  const std::string where = Where(key);
  return Invalid(where, where.empty() ? "" : ": ", message);
}

}  // namespace muster
