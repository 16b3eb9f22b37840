#include "core/order/selection.h"

#include <bit>
#include <cstring>

namespace muster {
namespace {

size_t WordsFor(int64_t rows) { return (rows + 63) / 64; }

}  // namespace

Selection Selection::None(int64_t rows) {
  Selection selection(rows);
  selection.words_.resize(WordsFor(rows));
  return selection;
}

Selection Selection::All(int64_t rows) { return Selection(rows); }

std::optional<Selection> Selection::FromBits(int64_t rows, std::string_view bits) {
  if (bits.size() != WordsFor(rows) * sizeof(uint64_t)) return std::nullopt;
  Selection selection = None(rows);
  std::memcpy(selection.words_.data(), bits.data(), bits.size());
  return selection;
}

std::string_view Selection::bits() const {
  return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(uint64_t)};
}

void Selection::Remove(uint64_t id) {
  if (words_.empty()) words_.assign(WordsFor(rows_), ~uint64_t{0});
  words_[id / 64] &= ~(uint64_t{1} << (id % 64));
}

template <typename Visit>
void Selection::ForEach(Range rows, const Visit& visit) const {
  for (int64_t base = rows.begin / 64 * 64; base < rows.end; base += 64) {
    uint64_t word = words_.empty() ? ~uint64_t{0} : words_[base / 64];
    if (base < rows.begin) word &= ~uint64_t{0} << (rows.begin - base);
    if (base + 64 > rows.end) word &= ~(~uint64_t{0} << (rows.end - base));
    for (; word != 0; word &= word - 1) visit(base + std::countr_zero(word));
  }
}

std::vector<uint64_t> Selection::Members(Range rows) const {
  std::vector<uint64_t> members;
  members.reserve(Count(rows));
  ForEach(rows, [&](uint64_t id) { members.push_back(id); });
  return members;
}

int64_t Selection::Count(Range rows) const {
  if (words_.empty()) return rows.size();
  int64_t count = 0;
  ForEach(rows, [&](uint64_t /*id*/) { ++count; });
  return count;
}

Ledger Selection::Sum(int64_t first_id) const {
  Ledger ledger;
  ForEach({0, rows_}, [&](uint64_t id) { ledger.Add(first_id + id); });
  return ledger;
}

}  // namespace muster
