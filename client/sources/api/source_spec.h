#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace muster {

inline constexpr std::string_view kStandardInput = "-";

inline constexpr char kNoQuote = '\0';

// What a source's own values showed of how it is written.
struct Habits {
  std::string encoding;  // Unless it was a form of Unicode.
  std::optional<bool> decimal_comma;
  std::optional<bool> day_first;
  std::vector<std::string> exceptions;  // Columns of numbers or dates that go the other way.
};

// Where rows come from, as a job file says it; docs/sources.md describes the options. What is
// absent is detected.
struct SourceSpec {
  // Just one of these four.
  std::vector<std::string> paths;  // Files, in order. One may be kStandardInput.
  std::string command;
  std::string sqlite;
  std::string postgres;  // It may hold a password.
  std::string query;
  std::string folder;                // Where the command runs.
  std::vector<std::string> matched;  // Those of `paths` that only a glob names.

  std::optional<char> delimiter;  // A space stands for any run of spaces and tabs.
  std::optional<char> quote;
  std::optional<bool> header;
  std::optional<int64_t> skip_rows;
  std::optional<int64_t> skip_footer;
  std::string encoding;
  std::string sheet;

  std::optional<char> decimal;
  std::optional<std::vector<std::string>> missing;
  std::string date_format;
  std::vector<std::string> text;  // Columns.
  std::optional<bool> skip_bad_rows;

  // The rest is set by the command or the job that reads the source.
  Habits trained;         // The training source's. They decide what this one leaves in doubt.
  bool inherits = false;  // Some options are the training source's, and may not fit the format.
  bool keeps_all_rows = false;  // Even empty ones and totals, if they have a row's shape.
  bool allows_doubt = false;    // A column that can be read in two ways is left out, not refused.

  // Asks for one more column, with the seconds east of UTC of each row's time. That is in the
  // column `time`, or else in the first column of times that is not among the `others`.
  struct Offsets {
    std::string name;
    std::string time;
    std::vector<std::string> others;
  };
  std::optional<Offsets> offsets;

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
