#include "coordinator/series/series_source.h"

#include "absl/container/flat_hash_set.h"
#include "coordinator/spec/column_rules.h"
#include "core/base/wording.h"
#include "core/wire/series.h"

namespace muster {

absl::StatusOr<size_t> SeriesSource::Find(const std::string& column) const {
  const size_t place = dataset.ColumnIndex(column);
  if (place < dataset.columns().size()) return place;
  return Invalid(NoSuchColumn(column, dataset.ColumnNames()));
}

absl::StatusOr<std::vector<size_t>> SeriesSource::FindAll(
    const std::vector<std::string>& columns) const {
  std::vector<size_t> places;
  for (const std::string& column : columns) {
    MUSTER_ASSIGN_OR_RETURN(places.emplace_back(), Find(column));
    if (dataset.columns()[places.back()].type != ColumnType::kList) continue;
    return Invalid("column \"", column, "\" holds lists, but must have one value in each row");
  }
  return places;
}

absl::StatusOr<std::vector<size_t>> SeriesSource::FindAttributes() const {
  std::vector<size_t> places;
  for (Attribute& attribute : format.attributes) {
    MUSTER_ASSIGN_OR_RETURN(places.emplace_back(), Find(attribute.column));
    MUSTER_RETURN_IF_ERROR(attribute.MatchType(dataset.columns()[places.back()]));
  }
  return places;
}

absl::StatusOr<std::vector<size_t>> SeriesSource::FindValueColumns(bool lists) const {
  absl::flat_hash_set<std::string> others;
  for (const auto added : {kPathColumn, kFileNameColumn, kOffsetColumn}) others.emplace(added);
  others.insert(data.ignore().begin(), data.ignore().end());
  for (const auto& keys : {IdColumns(spec()), TimeColumns(spec())})
    others.insert(keys.begin(), keys.end());
  for (const Attribute& attribute : format.attributes) others.insert(attribute.column);
  std::vector<size_t> places;
  for (size_t place = 0; place < dataset.columns().size(); ++place) {
    const Column& column = dataset.columns()[place];
    if (others.contains(column.name) || IsIndexColumn(data, column.name)) continue;
    if (column.type != ColumnType::kNumber && column.type != ColumnType::kNone &&
        (column.type != ColumnType::kList || !lists)) {
      return Invalid("with layout: ", spec().layout(), ", column \"", column.name,
                     "\" must hold numbers, but it holds ", Contents(column.type),
                     ". If it is no part of the series, add it to data.ignore.");
    }
    places.push_back(place);
  }
  if (places.empty()) return Invalid("there is no column of values");
  return places;
}

}  // namespace muster
