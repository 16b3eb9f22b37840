#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/data/block.h"

namespace muster {

// A vocabulary: the set of a column's distinct values. It stops growing soon after it has more than
// `limit`.
class Vocabulary {
 public:
  explicit Vocabulary(size_t limit) : limit_(limit) {}

  void Add(const Block& block, size_t column, std::span<const uint64_t> ids);

  size_t size() const { return words_.size() + numbers_.size(); }
  bool overflowed() const { return size() > limit_; }
  // The approximate size of the values' names in a schema.
  size_t bytes() const { return word_bytes_ + 8 * numbers_.size(); }
  int64_t missing() const { return missing_; }

  template <typename Predicate>
  bool AllNumbers(Predicate predicate) const {
    return std::ranges::all_of(numbers_, predicate);
  }

  // The values' names: words in byte order, and numbers in numeric order.
  std::vector<std::string> Sorted() const;

 private:
  size_t limit_;
  absl::flat_hash_set<std::string> words_;
  absl::flat_hash_set<double> numbers_;
  size_t word_bytes_ = 0;
  int64_t missing_ = 0;
};

}  // namespace muster
