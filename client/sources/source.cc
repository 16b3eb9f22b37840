#include "client/sources/source.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "client/sources/csv_source.h"

namespace muster {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<Source>> OpenSource(const SourceSpec& spec,
                                                   const ColumnHints& hints) {
  return OpenCsvSource(spec, hints);
}

absl::StatusOr<std::vector<std::string>> FindFiles(const std::string& folder,
                                                   const std::string& pattern) {
  const std::string path = fs::path(folder) / pattern;
  std::error_code error;
  if (fs::is_directory(path, error)) {
    return Invalid(path, " is a folder; name its files, as in \"",
                   (fs::path(pattern) / "*.csv").string(), "\"");
  }
  if (fs::exists(path, error)) return std::vector{path};
  if (error) return Invalid(path, ": ", error.message());
  if (pattern.find_first_of("*?[") == std::string::npos) return Invalid("there is no file ", path);

  const fs::path literal =
      absl::StrReplaceAll(folder, {{"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"\\", "\\\\"}});
  glob_t matches{};
  glob((literal / pattern).c_str(), GLOB_NOSORT, nullptr, &matches);
  std::vector<std::string> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
  std::erase_if(paths, [&](const std::string& match) { return fs::is_directory(match, error); });
  if (paths.empty()) return Invalid("no file matches ", path);
  std::ranges::sort(paths);  // By bytes, so that the rows' order does not depend on the locale.
  return paths;
}

}  // namespace muster
