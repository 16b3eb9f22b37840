#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/base/range.h"
#include "core/order/ledger.h"

namespace muster {

// A subset of a dataset's rows, as a bitmap. A row's number is its sample id. Threads may share a
// selection that none of them changes.
class Selection {
 public:
  static Selection None(int64_t rows);
  // Selects every row. It takes no memory until a row is removed.
  static Selection All(int64_t rows);
  // Returns nullopt unless `bits` has the size of the bitmap for `rows` rows.
  static std::optional<Selection> FromBits(int64_t rows, std::string_view bits);

  // The bitmap. It is empty for a selection from All that has had no row removed.
  std::string_view bits() const;

  // Add must not be called on a selection that came from All.
  void Add(uint64_t id) { words_[id / 64] |= uint64_t{1} << (id % 64); }
  void Remove(uint64_t id);

  // The ids of the selected rows among `rows`, ascending.
  std::vector<uint64_t> Members(Range rows) const;
  int64_t Count(Range rows) const;
  int64_t size() const { return Count({0, rows_}); }
  // The ledger of the selected rows, if the first row of all has the id `first_id`.
  Ledger Sum(int64_t first_id = 0) const;

 private:
  explicit Selection(int64_t rows) : rows_(rows) {}

  template <typename Visit>
  void ForEach(Range rows, const Visit& visit) const;

  int64_t rows_;
  std::vector<uint64_t> words_;  // Empty if every row is selected.
};

}  // namespace muster
