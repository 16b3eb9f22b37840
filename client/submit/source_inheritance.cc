#include "client/submit/source_inheritance.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"

namespace muster {
namespace {

// Inherits the options that say what a cell means.
void InheritValues(const v1::DataPart& trained, SourceSpec& spec) {
  const v1::Reading& reading = trained.reading();
  if (!spec.missing && !trained.missing().empty()) {
    spec.missing.emplace(trained.missing().begin(), trained.missing().end());
  }
  if (!spec.decimal && !reading.decimal().empty()) spec.decimal = reading.decimal().front();
  if (spec.date_format.empty()) spec.date_format = reading.date_format();
  // A row that lacked its prediction would shift those after it.
  if (!spec.skip_bad_rows && !spec.keeps_all_rows && reading.on_bad_row() == "skip") {
    spec.skip_bad_rows = true;
  }
  spec.trained = DetectedConventionsOf(trained);
}

// Inherits the options that say where the cells are. Returns whether there were any.
bool InheritLayout(const v1::Reading& reading, SourceSpec& spec) {
  const auto inherit = [&spec](auto& own, bool given, auto value) {
    if (own || !given) return;
    own = value;
    spec.inherits = true;
  };
  inherit(spec.delimiter, !reading.delimiter().empty(), reading.delimiter()[0]);
  inherit(spec.quote, reading.has_quote(),
          reading.quote() == "none" ? kNoQuote : reading.quote()[0]);
  inherit(spec.header, reading.has_header(), reading.header());
  inherit(spec.skip_rows, reading.has_skip_rows(), reading.skip_rows());
  // skip_footer is not inherited for a prediction, where it could drop real rows.
  inherit(spec.skip_footer, reading.has_skip_footer() && !spec.keeps_all_rows,
          reading.skip_footer());
  if (spec.sheet.empty() && reading.has_sheet()) {
    spec.sheet = reading.sheet();
    spec.inherits = true;
  }
  return spec.inherits;
}

bool HasAll(const Source& source, std::span<const std::string> needed) {
  const absl::flat_hash_set<std::string_view> names(source.names().begin(), source.names().end());
  return std::ranges::all_of(needed, [&](const std::string& name) { return names.contains(name); });
}

}  // namespace

v1::Reading ReadingOf(const Source& source) {
  const SourceSpec& spec = source.spec();
  v1::Reading reading;
  if (spec.decimal) reading.set_decimal(std::string(1, *spec.decimal));
  if (!spec.date_format.empty()) reading.set_date_format(spec.date_format);
  if (!spec.encoding.empty()) reading.set_encoding(spec.encoding);
  if (spec.delimiter) reading.set_delimiter(std::string(1, *spec.delimiter));
  if (spec.quote) reading.set_quote(spec.quote == kNoQuote ? "none" : std::string(1, *spec.quote));
  if (spec.header) reading.set_header(*spec.header);
  if (spec.skip_rows) reading.set_skip_rows(*spec.skip_rows);
  if (spec.skip_footer) reading.set_skip_footer(*spec.skip_footer);
  if (!spec.sheet.empty()) reading.set_sheet(spec.sheet);
  if (spec.skip_bad_rows == true) reading.set_on_bad_row("skip");
  reading.mutable_index_columns()->Assign(source.index_columns().begin(),
                                          source.index_columns().end());
  return reading;
}

v1::Detected ToMessage(const DetectedConventions& detected_conventions) {
  v1::Detected detected;
  if (!detected_conventions.encoding.empty()) detected.set_encoding(detected_conventions.encoding);
  if (detected_conventions.decimal_comma)
    detected.set_decimal_comma(*detected_conventions.decimal_comma);
  if (detected_conventions.day_first) detected.set_day_first(*detected_conventions.day_first);
  detected.mutable_exceptions()->Assign(detected_conventions.exceptions.begin(),
                                        detected_conventions.exceptions.end());
  return detected;
}

DetectedConventions DetectedConventionsOf(const v1::DataPart& trained) {
  // Models of format version 1 record no reading, and took any text that was not Unicode for
  // WINDOWS-1252.
  if (!trained.has_reading()) return {.encoding = "WINDOWS-1252"};
  const v1::Reading& reading = trained.reading();
  const v1::Detected& detected = reading.detected();
  DetectedConventions detected_conventions{
      .encoding = detected.encoding(),
      .exceptions = {detected.exceptions().begin(), detected.exceptions().end()}};
  // Unicode is always detected, so a later file in UTF-8 is read rightly too.
  if (reading.has_encoding() && !absl::StartsWithIgnoreCase(reading.encoding(), "utf")) {
    detected_conventions.encoding = reading.encoding();
  }
  if (detected.has_decimal_comma()) detected_conventions.decimal_comma = detected.decimal_comma();
  if (detected.has_day_first()) detected_conventions.day_first = detected.day_first();
  return detected_conventions;
}

absl::StatusOr<std::unique_ptr<Source>> OpenLike(const v1::DataPart& trained, SourceSpec spec,
                                                 std::span<const std::string> needed) {
  InheritValues(trained, spec);
  SourceSpec alike = spec;
  const bool may_differ = InheritLayout(trained.reading(), alike) && !spec.FileStamps().empty();
  absl::StatusOr<std::unique_ptr<Source>> source = Source::Open(std::move(alike));
  if (!may_differ || (source.ok() && HasAll(**source, needed))) return source;
  absl::StatusOr<std::unique_ptr<Source>> plain = Source::Open(std::move(spec));
  return std::move(plain.ok() && HasAll(**plain, needed) ? plain : source);
}

}  // namespace muster
