#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/status.h"

namespace muster {

inline constexpr std::string_view kStandardInput = "-";

// Where rows come from, as a job file says it; docs/sources.md describes the options. What is
// absent is detected.
struct SourceSpec {
  // Just one of these three.
  std::vector<std::string> paths;  // Files, in order. One may be kStandardInput.
  std::string sqlite;
  std::string postgres;  // It may hold a password.
  std::string query;

  std::optional<char> delimiter;  // A space stands for any run of spaces and tabs.
  std::optional<bool> header;
  std::optional<int64_t> skip_rows;
  std::optional<int64_t> skip_footer;
  std::string encoding;

  std::optional<char> decimal;
  std::optional<std::vector<std::string>> missing;
  std::string date_format;
  std::vector<std::string> text;  // Columns.
  bool skip_bad_rows = false;

  // Columns that a job adds, with a value for each of `paths`.
  struct FileColumn {
    std::string name;
    std::vector<std::string> values;
  };
  std::vector<FileColumn> file_columns;

  // Differs for any two specs that would read the same files differently.
  std::string OptionsKey() const;
  // The files' sizes and times of change. Empty unless the source is just regular files.
  std::string FileStamps() const;
};

// The file that `pattern` names, or else those that it matches as a glob, sorted. A relative
// pattern starts in `folder`.
absl::StatusOr<std::vector<std::string>> FindFiles(const std::string& folder,
                                                   const std::string& pattern);

}  // namespace muster
