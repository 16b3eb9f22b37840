#pragma once

#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/sources/source.h"
#include "core/data/schema.h"
#include "gmock/gmock.h"
#include "tests/expect.h"

namespace muster {

using Rows = std::vector<std::string>;

// A number bare, a time as in ISO 8601, text in quotes, a list in brackets, and a dash for a gap.
inline std::string Show(const Column& column, const ColumnValues& values, int64_t row) {
  if (column.type == ColumnType::kNone) return "-";
  if (column.type == ColumnType::kText) {
    return values.texts[row].empty() ? "-" : absl::StrCat("'", values.texts[row], "'");
  }
  std::vector<std::string> items;
  for (const double number : std::span(values.numbers).subspan(row * column.width, column.width)) {
    const auto text = column.type == ColumnType::kTime ? DateText : CategoryName;
    items.push_back(std::isnan(number) ? "-" : text(number));
  }
  return column.type == ColumnType::kList ? "[" + absl::StrJoin(items, " ") + "]" : items.front();
}

class SourceFixture : public testing::Test {
 protected:
  // Reads files with these contents: the names, and then a line per row.
  absl::StatusOr<Rows> Read(const std::vector<std::string>& files) {
    spec_.paths.clear();
    for (const std::string& text : files) {
      spec_.paths.push_back(folder_.path() / absl::StrCat(spec_.paths.size(), ".csv"));
      std::ofstream(spec_.paths.back(), std::ios::binary) << text;
    }
    MUSTER_ASSIGN_OR_RETURN(const auto source, Source::Open(spec_));
    MUSTER_RETURN_IF_ERROR(source->Start([this](const auto&) { return hint_; }));
    Rows rows = {absl::StrJoin(source->names(), " ")};
    while (true) {
      MUSTER_ASSIGN_OR_RETURN(const Chunk* chunk, source->Next());
      notices_ = absl::StrJoin(source->Notices(), "\n");
      if (chunk == nullptr) return rows;
      for (int64_t row = 0; row < chunk->rows; ++row) {
        std::vector<std::string> cells(chunk->columns.size());
        for (size_t c = 0; c < cells.size(); ++c)
          cells[c] = Show(chunk->columns[c], chunk->values[c], row);
        rows.push_back(absl::StrJoin(cells, " "));
      }
    }
  }

  TemporaryFolder folder_;
  SourceSpec spec_;
  ColumnHint hint_ = ColumnHint::kInfer;
  std::string notices_;  // Of the last Read.
};

// `count` copies of `text`.
inline std::string Times(int count, const std::string& text) {
  return absl::StrJoin(std::vector(count, text), "");
}

}  // namespace muster
