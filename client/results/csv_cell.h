#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/sources/api/cells.h"

namespace muster {

// Appends `text` to `out` as a CSV cell, escaped against formula injection. Returns true if it had
// to put a ' before a text that a spreadsheet would have run as a formula.
inline bool AppendCsvText(std::string_view text, std::string& out) {
  const bool formula = text.size() > 1 && text.find_first_of("=+-@\t\r") == 0 && !IsNumber(text);
  if (!formula && text.find_first_of(",;\t\"\r\n") == std::string_view::npos) {
    out += text;
  } else {
    absl::StrAppend(&out, formula ? "\"'" : "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}),
                    "\"");
  }
  return formula;
}

}  // namespace muster
