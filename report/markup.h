#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/wording.h"
#include "report/format.h"

// HTML escaping and elements. Text enters the report only through these functions.
namespace muster {

// Escapes `text`, so that it is safe between tags and in a quoted attribute.
inline std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

inline std::string Element(std::string_view tag, std::string_view text) {
  return absl::StrCat("<", tag, ">", Escaped(text), "</", tag, ">");
}

// Lays the elements of `html` out side by side, where the page is wide enough.
inline std::string Pair(const std::string& html) {
  return html.empty() ? "" : "<div class=\"pair\">" + html + "</div>\n";
}

// The first row is the header.
inline std::string HtmlTable(const std::vector<Row>& rows) {
  if (rows.empty()) return "";
  std::string html = "<div class=\"wide\"><table>";
  for (const Row& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row) html += Element(&row == rows.data() ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

}  // namespace muster
