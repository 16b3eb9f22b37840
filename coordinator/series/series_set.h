#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/data/block.h"
#include "core/series/timeline.h"

// Time series in memory, as the coordinator holds them while it prepares a forecast.
namespace muster {

// The offsets from UTC that a series' rows came with.
struct Zone {
  bool local = false;  // Whether the grid is in local time, and not UTC.
  // The offset in seconds, by the grid time from which it holds. Empty for UTC.
  std::map<double, int32_t> offsets;

  // Converts a time to the grid's clock, from UTC if `in_utc`, and otherwise from local time.
  double OnGrid(double time, bool in_utc) const;
};

// One series on its grid, in memory. Ranges are of its timeline's positions, and NaN is a gap.
struct Series {
  Timeline timeline;
  int64_t first = 0;  // The position of the first value in each column.
  std::vector<double> target;
  // The values of each covariate, as Attribute reads them.
  std::vector<std::vector<float>> covariates;
  std::vector<double> statics;
  Zone zone;

  // The positions that are in memory.
  Range Held() const { return {first, first + std::ssize(target)}; }
  // The positions from the target's first value to its last. Empty if it has none.
  Range Observed() const;

  // TargetAt and CovariateAt return NaN for a position that is not held.
  double TargetAt(int64_t position) const {
    return position >= first && position < Held().end ? target[position - first] : kMissingNumber;
  }
  double CovariateAt(size_t covariate, int64_t position) const {
    const bool held = position >= first && position < Held().end;
    return held ? covariates[covariate][position - first] : kMissingNumber;
  }

  // Adds gaps to each of `columns` covariates and to the target, up to the position `end`.
  void GrowTo(int64_t end, size_t columns);
};

// Orders names as people do: "vm2" before "vm10".
struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const;
};

using SeriesSet = std::map<std::string, Series, NaturalOrder>;

// A range of the points of a series. It borrows the series and its name.
struct SeriesPart {
  const std::string* name;
  const Series* series;
  Range points;
};

// Whether a grid is too large for the rows that fill it, as it is with a mistyped time.
inline bool IsMostlyGaps(double points, double rows) {
  return points > 1e6 && points > 1000 * rows;
}

// A dictionary encoding, which numbers distinct words in the order in which they are met.
class Dictionary {
 public:
  uint32_t CodeOf(const std::string& word);
  const std::vector<std::string>& words() const { return words_; }

 private:
  absl::flat_hash_map<std::string, uint32_t> codes_;
  std::vector<std::string> words_;
};

// A covariate or a static column. Its values are numbers, or its dictionary's codes.
struct Attribute {
  std::string column;
  ColumnType type = ColumnType::kNone;
  bool categorical = false;
  Dictionary categories;

  // Fails unless a dataset's column has a type that suits the attribute. The first column with any
  // values decides the attribute's type.
  absl::Status MatchType(const Column& given);
  // Sets `values` to the attribute's value in each row of a block, from the column at `place`.
  absl::Status Read(const Block& block, size_t place, std::vector<double>& values);
};

// Fails on a number that is beyond float32. `numbers` are a block's, from the row `first_row` on.
absl::Status CheckNumbers(const std::vector<double>& numbers, int64_t first_row,
                          const Column& column);

}  // namespace muster
