#include "core/data/moments.h"

#include <algorithm>

#include "core/data/schema.h"

namespace muster {

void Moments::Add(std::span<const double> numbers) {
  // Sums about a nearby value keep their precision when the numbers are large, as times are.
  const auto first = std::ranges::find_if(numbers, FitsFloat);
  const double origin = first == numbers.end() ? 0 : *first;
  double sum = 0;
  double sum_of_squares = 0;
  double low = least;
  double high = most;
  int64_t added = std::ssize(numbers);
  for (const double number : numbers) {
    if (!FitsFloat(number)) [[unlikely]] {
      ++(std::isnan(number) ? missing : too_large);
      --added;
      continue;
    }
    sum += number - origin;
    sum_of_squares += (number - origin) * (number - origin);
    low = std::min(low, number);
    high = std::max(high, number);
  }
  if (added == 0) return;
  least = low;
  most = high;
  // Chan's rule for joining two samples.
  const double offset = sum / static_cast<double>(added);
  const double gap = origin + offset - mean;
  const double share = static_cast<double>(added) / static_cast<double>(count + added);
  squares +=
      std::max(0.0, sum_of_squares - sum * offset) + gap * gap * share * static_cast<double>(count);
  mean += gap * share;
  count += added;
}

}  // namespace muster
