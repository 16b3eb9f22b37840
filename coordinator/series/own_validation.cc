#include "coordinator/series/own_validation.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string_view>

#include "core/base/hash.h"

namespace muster {
namespace {

// More windows, or points, than these would only take time from training.
constexpr int64_t kEnoughWindows = 1000;
constexpr int64_t kMostPoints = 50'000;
constexpr int64_t kEnoughHorizons = 3;

}  // namespace

v1::DataPart ChooseValidation(std::span<const SeriesPart> series, int horizon) {
  std::vector<int64_t> lengths;
  for (const SeriesPart& part : series) lengths.push_back(part.points.size());
  const auto median = lengths.begin() + std::ssize(lengths) / 2;
  std::ranges::nth_element(lengths, median);
  const int64_t windows = std::min(kEnoughWindows, kMostPoints / horizon);
  const int64_t each = std::max<int64_t>(1, windows / std::ssize(series));
  // However many series there are, one horizon is one time, whose shocks they may all share.
  const int64_t fewest = std::clamp<int64_t>(*median / 4 / horizon, 1, kEnoughHorizons);
  const int64_t horizons = std::max(fewest, std::min(*median / 8 / horizon, each));
  v1::DataPart validation;
  validation.set_last(std::clamp<int64_t>(*median / 3, 1, horizons * horizon));
  validation.set_stride(std::clamp<int64_t>(4 * validation.last() / each, 1, horizon));
  return validation;
}

void ThinValidation(std::vector<SeriesPart>& validation) {
  int64_t points = 0;
  for (const SeriesPart& part : validation) points += part.points.size();
  const auto stride = static_cast<uint64_t>(1 + points / (2 * kMostPoints));
  const SeriesPart* const first = validation.data();
  std::vector<SeriesPart> kept;
  for (const SeriesPart& part : validation) {
    if (&part == first || Mix(&part - first) % stride == 0) kept.push_back(part);
  }
  validation = std::move(kept);
}

std::vector<SeriesPart> JoinForRefit(std::span<const SeriesPart> train,
                                     std::span<const SeriesPart> validation,
                                     std::span<const SeriesPart> test) {
  std::map<std::string_view, SeriesPart> joined;
  for (const std::span<const SeriesPart> parts : {train, validation}) {
    for (const SeriesPart& part : parts) {
      if (part.points.size() > 0)
        joined.try_emplace(*part.name, part).first->second.points.end = part.points.end;
    }
  }
  for (const SeriesPart& part : test) {
    const auto found = joined.find(*part.name);
    if (found != joined.end() && part.points.size() > 0 &&
        part.points.begin < found->second.points.end)
      return {};
  }
  const auto parts = joined | std::views::values;
  return {parts.begin(), parts.end()};
}

}  // namespace muster
