#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/base/range.h"
#include "core/order/ledger.h"

namespace muster {

// Some of a dataset's rows, as a bit each. A row's number is its sample id.
class Selection {
 public:
  static Selection None(int64_t rows);
  // Takes no memory until a row is removed.
  static Selection All(int64_t rows);
  // Nothing unless `bits` came from a selection of as many rows.
  static std::optional<Selection> FromBits(int64_t rows, std::string_view bits);

  // Empty for an untouched All.
  std::string_view bits() const;

  // Not after All.
  void Add(uint64_t id) { words_[id / 64] |= uint64_t{1} << (id % 64); }
  void Remove(uint64_t id);

  // The members among `rows`, ascending.
  std::vector<uint64_t> Members(Range rows) const;
  int64_t Count(Range rows) const;
  int64_t size() const { return Count({0, rows_}); }
  Ledger Sum() const;

 private:
  explicit Selection(int64_t rows) : rows_(rows) {}

  template <typename Visit>
  void ForEach(Range rows, const Visit& visit) const;

  int64_t rows_;
  std::vector<uint64_t> words_;  // Empty for all the rows.
};

}  // namespace muster
