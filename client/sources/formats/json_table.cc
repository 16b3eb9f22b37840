#include <utility>

#include "absl/container/flat_hash_map.h"
#include "client/sources/api/grid_table.h"
#include "client/sources/formats/file_formats.h"
#include "simdjson.h"

namespace muster {
namespace {

using simdjson::dom::element;

constexpr size_t kMaxPrefixBytes = 1024;

// Python writes NaN, which is not JSON, for a missing number.
std::string WithNullForNan(std::string_view line) {
  std::string json;
  bool quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    if (!quoted && line.substr(at).starts_with("NaN")) {
      json += "null";
      at += 2;
      continue;
    }
    if (line[at] == '"') quoted = !quoted;
    json += line[at];
    if (line[at] == '\\' && at + 1 < line.size()) json += line[++at];
  }
  return json;
}

// The Table of JSON Lines, which has an object per line. The keys of the first chunk are the
// columns, with dots for nested objects.
class JsonTable : public GridTable {
 public:
  JsonTable(TextStream stream, Notes& notes) : stream_(std::move(stream)), notes_(notes) {
    description_.name = stream_.name();
    description_.dialect = {{"format", "jsonl"},
                            {"compression", stream_.bytes().compression()},
                            {"encoding", stream_.encoding()}};
  }

  std::optional<double> Progress() const override { return stream_.bytes().Progress(); }

 private:
  std::string WhereIs(int64_t position) const override {
    return absl::StrCat(description_.name, ":", position);
  }

  absl::StatusOr<std::optional<std::string_view>> ReadLine() {
    size_t end = 0;
    while ((end = text_.find('\n', taken_)) == std::string::npos) {
      text_.erase(0, std::exchange(taken_, 0));
      if (text_.size() > kMaxRowBytes) return TooLong(line_ + 1);
      if (!more_) return std::nullopt;
      MUSTER_ASSIGN_OR_RETURN(more_, stream_.Read(size_t{1} << 20, text_));
      if (!more_) text_ += '\n';
    }
    ++line_;
    const size_t begin = std::exchange(taken_, end + 1);
    return Trim(std::string_view(text_).substr(begin, end - begin));
  }

  absl::StatusOr<std::optional<int64_t>> ReadRow() override {
    while (true) {
      MUSTER_ASSIGN_OR_RETURN(const std::optional<std::string_view> line, ReadLine());
      if (!line) return std::nullopt;
      if (line->empty()) continue;
      simdjson::dom::object row;
      if (parser_.parse(line->data(), line->size()).get(row) == simdjson::SUCCESS ||
          parser_.parse(WithNullForNan(*line)).get(row) == simdjson::SUCCESS) {
        MUSTER_RETURN_IF_ERROR(PutObject("", row));
        return line_;
      }
      MUSTER_RETURN_IF_ERROR(notes_.BadRow(
          [&] { return WhereIs(line_) + ": this line is not one whole JSON object"; }));
    }
  }

  absl::Status PutObject(const std::string& prefix, simdjson::dom::object object) {
    for (const auto [key, value] : object) {
      // A nested key's column name repeats all the keys around it, so their length is limited.
      if (prefix.size() > kMaxPrefixBytes) {
        return Invalid(WhereIs(line_), ": the keys around a nested object are over the limit of ",
                       kMaxPrefixBytes, " bytes");
      }
      const std::string name = absl::StrCat(prefix, key);
      if (value.is_object()) {
        MUSTER_RETURN_IF_ERROR(PutObject(name + ".", value.get_object().value_unsafe()));
      } else if (!value.is_null() || !begun()) {
        MUSTER_ASSIGN_OR_RETURN(const size_t column, ColumnOf(name));
        PutValue(column, value);
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> ColumnOf(const std::string& name) {
    const auto [entry, added] = places_.try_emplace(name, places_.size());
    if (!added) return entry->second;
    if (begun()) {
      return Invalid(
          WhereIs(line_), ": there is a key ", Quoted(name),
          ", which the first lines lack. Give it in the first line too, as null if need be.");
    }
    if (places_.size() > kMaxColumns)
      return Invalid(WhereIs(line_), ": there are over ", kMaxColumns, " keys, which is the limit");
    description_.columns.push_back(name);
    return entry->second;
  }

  void PutValue(size_t column, element value) {
    if (value.is_string()) return Put(column, value.get_string().value_unsafe());
    if (value.is_int64()) return PutNumber(column, value.get_int64().value_unsafe());
    if (value.is_uint64()) return PutNumber(column, value.get_uint64().value_unsafe());
    if (value.is_number()) return PutNumber(column, value.get_double().value_unsafe());
    Put(column, value.is_null() ? "" : simdjson::minify(value));
  }

  TextStream stream_;
  Notes& notes_;
  simdjson::dom::parser parser_;
  absl::flat_hash_map<std::string, size_t> places_;
  std::string text_;
  size_t taken_ = 0;
  int64_t line_ = 0;
  bool more_ = true;
};

}  // namespace

TableOr OpenJsonLinesTable(TextStream text, Notes& notes) {
  auto table = std::make_unique<JsonTable>(std::move(text), notes);
  MUSTER_RETURN_IF_ERROR(table->ReadChunk());
  return table;
}

}  // namespace muster
