#include "client/sources/formats/workbook_parts.h"

#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "core/data/schema.h"

namespace muster {
namespace {

using Style = WorkbookParts::Style;
using Attributes = XmlArchive::Attributes;

// The style of a built-in format of ECMA-376, which a file names only by its id.
Style BuiltInStyle(int id) {
  const auto within = [id](int first, int last) { return id >= first && id <= last; };
  const bool clock = within(18, 22) || within(32, 33) || id == 45 || id == 47;
  return {.date = within(14, 17) || id == 22 || within(27, 31) || within(34, 36) || within(50, 58),
          .clock = clock};
}

Style StyleOf(std::string_view format) {
  if (format.find_first_not_of('0') == std::string_view::npos) return {.digits = format.size()};
  const std::string lower = absl::AsciiStrToLower(format);
  if (lower.starts_with("[h") || lower.starts_with("[s") || lower.starts_with("[mm")) {
    return {};  // Elapsed time, which stays a number of days.
  }
  std::string letters;  // Without literal text, colours and locales.
  for (size_t at = 0; at < lower.size(); ++at) {
    if (lower[at] == '"' || lower[at] == '[') {
      at = std::min(lower.size(), lower.find(lower[at] == '"' ? '"' : ']', at + 1));
    } else if (lower[at] == '\\' || lower[at] == '_' || lower[at] == '*') {
      ++at;
    } else {
      letters += lower[at];
    }
  }
  const auto has = [&](const char* any) { return letters.find_first_of(any) != std::string::npos; };
  return {.date = has("yd") || (has("m") && !has("hs")), .clock = has("hs")};
}

absl::Status ReadStyles(const XmlArchive& archive, const std::string& document,
                        std::vector<Style>& styles) {
  std::map<int, Style> own;
  bool of_cells = false;
  return archive.Parse(document, {.open = [&](std::string_view element, Attributes attributes) {
                         int id = 0;
                         const bool numbered = absl::SimpleAtoi(attributes["numFmtId"], &id);
                         if (element == "numFmt" && numbered)
                           own[id] = StyleOf(attributes["formatCode"]);
                         if (element.ends_with("Xfs")) of_cells = element == "cellXfs";
                         if (element == "xf" && of_cells)
                           styles.push_back(own.contains(id) ? own[id] : BuiltInStyle(id));
                         return styles.size() + own.size() > 1'000'000
                                    ? Invalid("it has too many styles")
                                    : absl::OkStatus();
                       }});
}

absl::Status ReadTexts(const XmlArchive& archive, const std::string& document,
                       std::vector<std::string>& texts) {
  size_t bytes = 0;
  bool phonetic = false;
  return archive.Parse(
      document, {.open =
                     [&](std::string_view element, Attributes /*attributes*/) {
                       if (element == "si") texts.emplace_back();
                       if (element != "t") phonetic = element == "rPh";
                       return absl::OkStatus();
                     },
                 .close =
                     [&](std::string_view element, std::string_view text) {
                       if (element == "t" && !phonetic && !texts.empty()) texts.back() += text;
                       bytes += text.size() + (element == "si" ? sizeof(std::string) : 0);
                       return bytes <= kMaxSheetBytes ? absl::OkStatus()
                                                      : Invalid("its texts are over the limit of ",
                                                                kMaxSheetBytes >> 20, " MiB");
                     }});
}

}  // namespace

absl::StatusOr<WorkbookParts> WorkbookParts::Read(const XmlArchive& archive) {
  if (!archive.Has("xl/workbook.xml")) {
    return Invalid(
        "this is a zip archive, or a workbook that is not .xlsx; unpack it, or save it as CSV");
  }
  WorkbookParts parts;
  std::map<std::string, std::string, std::less<>> sheets;  // Their documents, by id.
  MUSTER_RETURN_IF_ERROR(archive.Parse(
      "xl/_rels/workbook.xml.rels", {.open = [&](std::string_view /*element*/, Attributes link) {
        const std::string_view target = link["Target"];
        const std::string document =
            target.starts_with('/') ? std::string(target.substr(1)) : absl::StrCat("xl/", target);
        if (link["Type"].ends_with("/worksheet")) sheets.emplace(link["Id"], document);
        if (link["Type"].ends_with("/styles")) return ReadStyles(archive, document, parts.styles);
        return link["Type"].ends_with("/sharedStrings") && archive.Has(document)
                   ? ReadTexts(archive, document, parts.texts)
                   : absl::OkStatus();
      }}));
  MUSTER_RETURN_IF_ERROR(archive.Parse(
      "xl/workbook.xml", {.open = [&](std::string_view element, Attributes own) {
        if (own["date1904"] == "1" || own["date1904"] == "true") parts.counts_from_1904 = true;
        if (const auto found = sheets.find(own["id"]);
            element == "sheet" && found != sheets.end()) {
          parts.sheets.push_back({std::string(own["name"]), found->second,
                                  own["state"] == "hidden" || own["state"] == "veryHidden"});
          sheets.erase(found);
        }
        return absl::OkStatus();
      }}));
  return parts;
}

std::string WorkbookParts::Show(double number, size_t style) const {
  constexpr double kLastDay = 2'958'466;  // The end of the year 9999.
  const Style own = style < styles.size() ? styles[style] : Style();
  const bool is_day = number >= 0 && number < kLastDay;
  if ((!own.date && !own.clock) || !is_day) {
    const std::string text = CategoryName(number);
    const bool pads = number >= 0 && number == std::floor(number) && text.size() < own.digits;
    return std::string(pads ? own.digits - text.size() : 0, '0') + text;
  }
  // Counting from 1900, Excel has a 29 February that never was.
  const double to_1970 = counts_from_1904 ? 24'107 : 25'569 - (number < 60 ? 1 : 0);
  const absl::Time time = absl::FromUnixMillis(std::llround((number - to_1970) * 86'400'000));
  const char* format =
      own.clock || number != std::floor(number) ? "%E4Y-%m-%d %H:%M:%E*S" : "%E4Y-%m-%d";
  return absl::FormatTime(!own.date && number < 1 ? "%H:%M:%E*S" : format, time,
                          absl::UTCTimeZone());
}

}  // namespace muster
