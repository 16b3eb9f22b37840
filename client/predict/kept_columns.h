#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "client/sources/source.h"

namespace muster {

// The narrowest type that holds some texts without loss. An empty text is a null.
struct TextType {
  bool integers = true;
  bool numbers = true;
  bool exact = true;   // As doubles.
  bool times = false;  // Never observed, only declared.
  bool local = false;  // The times have no zone.

  void Observe(std::string_view text);
};

// The columns that go from a prediction's input to its output. They wait in a temporary file, since
// the source may be readable only once, and never reach the coordinator.
class KeptColumns {
 public:
  explicit KeptColumns(std::vector<std::string> names)
      : names_(std::move(names)), types_(names_.size()) {}

  const std::vector<std::string>& names() const { return names_; }
  const std::vector<TextType>& types() const { return types_; }

  absl::Status Append(const Chunk& chunk);
  // Gives the rows back in order, after the last Append.
  absl::Status ReadRow(std::vector<std::string>& cells);

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::vector<std::string> names_;
  std::vector<TextType> types_;
  std::unique_ptr<std::FILE, Close> file_;
  bool reading_ = false;
};

}  // namespace muster
