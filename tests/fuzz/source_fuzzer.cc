// libFuzzer's target for what Muster parses by hand: CSV layouts, encodings, JSON Lines, numbers,
// dates and lists. The first byte chooses options, and the rest is the file. See `./dev fuzz`.

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "client/sources/source.h"
#include "core/base/files.h"

namespace muster {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

SourceSpec Options(uint8_t bits) {
  SourceSpec spec{.skip_bad_rows = (bits & 1) != 0};
  if ((bits & 2) != 0) spec.delimiter = (bits & 4) != 0 ? ' ' : ',';
  if ((bits & 8) != 0) spec.header = (bits & 4) != 0;
  if ((bits & 16) != 0) spec.skip_rows = spec.skip_footer = (bits & 4) / 4;
  if ((bits & 32) != 0) spec.date_format = "%d%m%Y";
  return spec;
}

// Returns the number of rows before the end or an error.
int64_t CheckRows(Source& source) {
  for (int64_t rows = 0;;) {
    const Chunk* chunk = source.Next().value_or(nullptr);
    if (chunk == nullptr) return rows;
    rows += chunk->rows;
    for (size_t c = 0; c < chunk->columns.size(); ++c) {
      const Column& column = chunk->columns[c];
      const ColumnValues& values = chunk->values[c];
      const bool text = column.type == ColumnType::kText;
      const int64_t size = column.type == ColumnType::kNone ? 0 : chunk->rows * column.width;
      Require(std::ssize(values.texts) == (text ? size : 0));
      Require(std::ssize(values.numbers) == (text ? 0 : size));
      Require(IsUtf8(column.name) && std::ranges::all_of(values.texts, IsUtf8));
    }
  }
}

void ReadFileOf(std::string_view bytes, uint8_t options) {
  // Those with these first bytes go to Arrow's own decoders.
  if (bytes.starts_with("\xFF\xFF") || bytes.starts_with("PAR1") || bytes.starts_with("ARROW1") ||
      bytes.starts_with("\x1F\x8B") || bytes.starts_with("\x28\xB5"))
    return;
  File file(memfd_create("fuzz", 0), "fuzz");
  Require(file.Write(bytes).ok());
  SourceSpec spec = Options(options);
  spec.paths = {absl::StrCat("/proc/self/fd/", file.descriptor())};
  const auto source = Source::Open(spec);
  if (!source.ok()) return;
  const ColumnHint hint = (options & 64) != 0 ? ColumnHint::kLabels : ColumnHint::kInfer;
  if (!(*source)->Start([hint](const std::string& /*column*/) { return hint; }).ok()) return;
  // No row comes from nowhere.
  Require(CheckRows(**source) <=
          1 + std::ranges::count(bytes, '\n') + std::ranges::count(bytes, '\r'));
}

}  // namespace
}  // namespace muster

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) muster::ReadFileOf({reinterpret_cast<const char*>(data) + 1, size - 1}, data[0]);
  return 0;
}
