#include "coordinator/table/vocabulary.h"

#include "core/data/schema.h"

namespace muster {

void Vocabulary::Add(const Block& block, size_t column, std::span<const uint64_t> ids) {
  const BlockColumn& values = block.columns[column];
  std::vector<bool> seen(values.words.size());
  for (const uint64_t id : ids) {
    const size_t row = id - block.rows.begin;
    if (values.IsMissing(row)) {
      ++missing_;
    } else if (values.is_text()) {
      seen[values.codes[row]] = true;
    } else if (!overflowed()) {
      numbers_.insert(values.numbers[row]);
    }
  }
  for (size_t code = 0; code < seen.size() && !overflowed(); ++code) {
    if (!seen[code]) continue;
    const std::string word = WithPlainSpaces(values.words[code]);
    if (words_.insert(word).second) word_bytes_ += word.size() + 2;
  }
}

std::vector<std::string> Vocabulary::Sorted() const {
  std::vector<std::string> names(words_.begin(), words_.end());
  std::ranges::sort(names);
  std::vector<double> numbers(numbers_.begin(), numbers_.end());
  std::ranges::sort(numbers);
  for (const double number : numbers) names.push_back(CategoryName(number));
  return names;
}

}  // namespace muster
