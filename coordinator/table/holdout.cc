#include "coordinator/table/holdout.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "coordinator/table/fit_target.h"
#include "core/base/hash.h"
#include "core/base/wording.h"
#include "core/data/dates.h"
#include "core/order/permutation.h"
#include "core/wire/series.h"

namespace muster {
namespace {

// Groups are hashed into this many buckets, which are held out whole. That bounds the memory.
constexpr size_t kBuckets = size_t{1} << 16;

void MoveRows(uint64_t id, Selection& from, Selection& to) {
  from.Remove(id);
  to.Add(id);
}

// Shares `wanted` among classes of these sizes in proportion, by largest remainders. A class's last
// row goes only when no other is left.
std::vector<int64_t> Quotas(const std::vector<int64_t>& sizes, int64_t wanted) {
  const int64_t total = std::reduce(sizes.begin(), sizes.end());
  std::vector<int64_t> quotas;
  quotas.reserve(sizes.size());
  for (const int64_t size : sizes) quotas.push_back(size * wanted / total);
  for (int64_t left = wanted - std::reduce(quotas.begin(), quotas.end()); left > 0; --left) {
    const auto claim = [&](size_t c) {
      const int64_t spare = sizes[c] - quotas[c];
      return std::tuple(spare > 1, spare > 0, sizes[c] * wanted - quotas[c] * total);
    };
    size_t best = 0;
    for (size_t c = 1; c < sizes.size(); ++c) best = claim(c) > claim(best) ? c : best;
    ++quotas[best];
  }
  return quotas;
}

// Takes a stratified sample of `wanted` rows. A regression's rows count as one class.
absl::Status TakeByClass(const Holdout& holdout, int64_t wanted, uint64_t key, Selection& taken) {
  const auto for_each_row = [&](const auto& visit) {
    return ForEachTarget(
        holdout.data, holdout.target, holdout.dataset, holdout.rest, [&](const EncodedRows& rows) {
          for (size_t row = 0; row < rows.ids.size(); ++row) {
            visit(rows.ids[row],
                  holdout.target.categorical() ? static_cast<size_t>(rows.targets[row]) : 0);
          }
        });
  };
  std::vector<int64_t> sizes(std::max<size_t>(1, holdout.target.categories.size()));
  MUSTER_RETURN_IF_ERROR(for_each_row([&](uint64_t /*id*/, size_t c) { ++sizes[c]; }));
  const std::vector<int64_t> quotas = Quotas(sizes, wanted);
  std::vector<Permutation> ranks;
  ranks.reserve(sizes.size());
  for (const int64_t size : sizes) ranks.emplace_back(size, Draw(key, ranks.size()));
  std::vector<int64_t> seen(sizes.size());
  return for_each_row([&](uint64_t id, size_t c) {
    if (ranks[c](seen[c]++) < quotas[c]) MoveRows(id, holdout.rest, taken);
  });
}

// Calls `visit(id, values, row)` for each row that is not held out yet. Fails if one has no value
// in `column`.
template <typename Visit>
absl::Status ForEachValue(const Holdout& holdout, const std::string& column, const Visit& visit) {
  const size_t place = holdout.dataset.ColumnIndex(column);
  return holdout.dataset.ForEachBlock(
      holdout.rest, holdout.dataset.Only(column), [&](const Block& block, auto ids) {
        for (const uint64_t id : ids) {
          const size_t row = id - block.rows.begin;
          if (block.columns[place].IsMissing(row)) {
            return Invalid("row ", id + 1, " has no value in column \"", column,
                           "\", so it belongs on neither side of the split");
          }
          visit(id, block.columns[place], row);
        }
        return absl::OkStatus();
      });
}

size_t BucketOf(const BlockColumn& values, size_t row, uint64_t key) {
  if (!values.is_text()) return Draw(key, std::bit_cast<uint64_t>(values.numbers[row])) % kBuckets;
  for (const unsigned char byte : values.words[values.codes[row]]) key = Draw(key, byte);
  return key % kBuckets;
}

absl::Status TakeByGroup(const Holdout& holdout, const std::string& column, int64_t wanted,
                         uint64_t key, Selection& taken) {
  std::vector<int64_t> sizes(kBuckets);
  MUSTER_RETURN_IF_ERROR(
      ForEachValue(holdout, column, [&](uint64_t /*id*/, const BlockColumn& values, size_t row) {
        ++sizes[BucketOf(values, row, key)];
      }));
  const int64_t total = holdout.rest.size();
  std::vector<bool> chosen(kBuckets);
  int64_t count = 0;
  size_t smallest = std::ranges::max_element(sizes) - sizes.begin();
  if (sizes[smallest] == total)
    return Invalid("column \"", column, "\" has only one group to split");
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
    const int64_t size = sizes[bucket];
    if (size > 0 && size < sizes[smallest]) smallest = bucket;
    // A bucket is chosen if it brings the count nearer to `wanted`, and leaves some rows.
    chosen[bucket] = size < 2 * (wanted - count) && count + size < total;
    if (chosen[bucket]) count += size;
  }
  if (count == 0) chosen[smallest] = true;
  return ForEachValue(holdout, column, [&](uint64_t id, const BlockColumn& values, size_t row) {
    if (chosen[BucketOf(values, row, key)]) MoveRows(id, holdout.rest, taken);
  });
}

// Whether a row is taken depends on nothing but its value, so it never changes sides.
absl::Status TakeByHash(const Holdout& holdout, const v1::DataPart& part, uint64_t key,
                        Selection& taken) {
  if (holdout.dataset.columns()[holdout.dataset.ColumnIndex(part.by())].type == ColumnType::kList) {
    return Invalid("column \"", part.by(), "\" holds lists");
  }
  // The test has taken its share already.
  const double left = &part == &holdout.data.validation() ? 1 - holdout.data.test().fraction() : 1;
  return ForEachValue(holdout, part.by(), [&](uint64_t id, const BlockColumn& values, size_t row) {
    // One reading may give as text what another gives as numbers.
    const std::optional<double> number =
        values.is_text() ? CategoryNumber(values.words[values.codes[row]]) : values.numbers[row];
    const size_t bucket = number ? Draw(key, std::bit_cast<uint64_t>(*number + 0.0)) % kBuckets
                                 : BucketOf(values, row, key);
    if (static_cast<double>(bucket) < part.fraction() / left * kBuckets)
      MoveRows(id, holdout.rest, taken);
  });
}

// With `needs_both`, it fails unless each side gets a row.
absl::Status TakeByTime(const Holdout& holdout, const v1::DataPart& part, bool needs_both,
                        Selection& taken) {
  StoredDataset& dataset = holdout.dataset;
  const size_t place = dataset.ColumnIndex(part.by());
  const Column& column = dataset.columns()[place];
  MUSTER_ASSIGN_OR_RETURN(const double first, FirstAfter(part.after(), column));
  // A date without a zone is compared with each row's local time.
  const size_t zone = dataset.ColumnIndex(kOffsetColumn);
  const bool local = zone < dataset.columns().size() &&
                     dataset.columns()[zone].type == ColumnType::kNumber &&
                     part.by() == ZonedColumn(holdout.data) && !HasZone(part.after());
  std::vector<bool> wanted = dataset.Only(part.by());
  if (local) wanted[zone] = true;
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  MUSTER_RETURN_IF_ERROR(ForEachValue(holdout, part.by(), [](auto&&... /*only checked*/) {}));
  MUSTER_RETURN_IF_ERROR(
      dataset.ForEachBlock(Selection(holdout.rest), wanted, [&](const Block& block, auto ids) {
        for (const uint64_t id : ids) {
          const size_t row = id - block.rows.begin;
          const double offset = local ? block.columns[zone].numbers[row] : 0;
          const double time = block.columns[place].numbers[row] + (std::isnan(offset) ? 0 : offset);
          least = std::min(least, time);
          most = std::max(most, time);
          if (time >= first) MoveRows(id, holdout.rest, taken);
        }
        return absl::OkStatus();
      }));
  if (!needs_both || (least < first && most >= first)) return absl::OkStatus();
  const auto text = column.type == ColumnType::kTime ? DateText : CategoryName;
  return Invalid(most < first ? "no" : "every", " row is after ", part.after(), ": column \"",
                 part.by(), "\" runs from ", text(least), " to ", text(most),
                 " in the rows that are not held out yet");
}

}  // namespace

bool HasZone(std::string_view time) {
  return time.find_first_of("ZzUG+-", time.find(':')) != std::string_view::npos;
}

absl::StatusOr<double> FirstAfter(const std::string& text, const Column& column) {
  if (column.type == ColumnType::kNumber) {
    if (const auto number = CategoryNumber(text)) return std::nextafter(*number, HUGE_VAL);
    return Invalid("column \"", column.name, R"(" holds numbers, so "after" must be one too)");
  }
  if (column.type != ColumnType::kTime) {
    return Invalid("column \"", column.name, "\" holds ", Contents(column.type),
                   ", not dates or numbers");
  }
  if (const std::optional<double> moment = EndOfPeriod(text)) return *moment;
  return Invalid("\"", text, "\" is not a date such as 2024-01-31 or 2024-01-31T12:00");
}

absl::StatusOr<Selection> Holdout::Take(const std::string& key, const v1::DataPart& part,
                                        uint64_t random_key) const {
  Selection taken = Selection::None(dataset.rows());
  if (part.has_after()) {
    MUSTER_RETURN_IF_ERROR(At(key, TakeByTime(*this, part, /*needs_both=*/true, taken)));
    return taken;
  }
  if (data.has_read() && part.has_by()) {
    MUSTER_RETURN_IF_ERROR(At(key, TakeByHash(*this, part, random_key, taken)));
    if (taken.size() > 0 && rest.size() > 0) return taken;
    return Invalid(key, ": column \"", part.by(), "\" has too few groups in the source's first ",
                   Count(all_rows, "row"), " to hold out that share");
  }
  const int64_t wanted =
      std::max<int64_t>(1, std::llround(part.fraction() * static_cast<double>(all_rows)));
  if (wanted >= rest.size()) {
    return Invalid(key, ": leaves none of the ", Count(all_rows, "row"),
                   " to train on. Hold out less.");
  }
  if (!part.has_by()) {
    MUSTER_RETURN_IF_ERROR(TakeByClass(*this, wanted, random_key, taken));
    return taken;
  }
  if (dataset.columns()[dataset.ColumnIndex(part.by())].type == ColumnType::kList) {
    return Invalid(key, ".by: column \"", part.by(), "\" holds lists");
  }
  MUSTER_RETURN_IF_ERROR(At(key, TakeByGroup(*this, part.by(), wanted, random_key, taken)));
  if (const int64_t size = taken.size(); 4 * std::abs(size - wanted) > wanted) {
    notices.push_back(absl::StrCat(key, " holds ", Count(size, "row"), " instead of ", wanted,
                                   ", because the groups of \"", part.by(), "\" stay whole"));
  }
  return taken;
}

absl::Status Holdout::Exclude(const v1::DataPart& part, uint64_t random_key) const {
  if (dataset.ColumnIndex(part.by()) == dataset.columns().size())
    return Invalid(NoSuchColumn(part.by(), dataset.ColumnNames()));
  Selection taken = Selection::None(dataset.rows());
  return part.has_after() ? TakeByTime(*this, part, /*needs_both=*/false, taken)
                          : TakeByHash(*this, part, random_key, taken);
}

}  // namespace muster
