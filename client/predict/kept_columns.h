#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "client/sources/source.h"

namespace muster {

// The output type of a column of texts: the narrowest that holds each text seen so far without
// loss. An empty text is a null.
struct TextType {
  bool integers = true;
  bool numbers = true;
  bool exact = true;   // Whether every text survives a round trip through a double.
  bool times = false;  // Whether they are timestamps. Observe never sets it.
  bool local = false;  // Whether the timestamps have no time zone.

  void Observe(std::string_view text);
};

// The pass-through columns of `predict --keep`, which are copied from the input to the output. They
// never reach the coordinator. Since the source may be readable only once, they wait in a temporary
// file, which this object owns. One thread at a time may call it.
class KeptColumns {
 public:
  explicit KeptColumns(std::vector<std::string> names)
      : names_(std::move(names)), types_(names_.size()) {}

  const std::vector<std::string>& names() const { return names_; }
  const std::vector<TextType>& types() const { return types_; }

  absl::Status Append(const Chunk& chunk);
  // Reads back the next row. Call it only after the last Append.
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
