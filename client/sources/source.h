#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/status.h"

namespace arrow {
class RecordBatch;
class Schema;
}  // namespace arrow

namespace muster {

inline constexpr std::string_view kStandardInput = "-";

// Where rows come from, as a job file says it. What is absent is detected.
struct SourceSpec {
  std::vector<std::string> paths;  // Files, in order, or just kStandardInput.
  std::optional<char> delimiter;
  std::optional<bool> header;
};

// How to read a column of a source that has no types of its own.
enum class ColumnHint : uint8_t {
  kInfer,    // Numbers if most of its first values are; a word among them is then an error.
  kClasses,  // The same, but text if that would merge two spellings, such as 1.1 and 1.10.
  kLabels,   // As kClasses, but text if any of its first values is a word.
  kNumber,
  kText,
  kUnused,  // Comes out as missing text, whatever it holds.
};
using ColumnHints = std::function<ColumnHint(const std::string& column)>;

// An iterator of rows, which is read once. Errors say where in the source they are.
class Source {
 public:
  virtual ~Source() = default;

  virtual std::shared_ptr<arrow::Schema> schema() const = 0;

  // Null at the end.
  virtual absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Next() = 0;
};

// Reads just enough to know the schema.
absl::StatusOr<std::unique_ptr<Source>> OpenSource(const SourceSpec& spec,
                                                   const ColumnHints& hints);

// The file that `pattern` names, or else those that it matches as a glob, sorted. A relative
// pattern starts in `folder`.
absl::StatusOr<std::vector<std::string>> FindFiles(const std::string& folder,
                                                   const std::string& pattern);

}  // namespace muster
