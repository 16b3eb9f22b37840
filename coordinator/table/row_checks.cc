#include "coordinator/table/row_checks.h"

#include <algorithm>
#include <map>

#include "core/base/wording.h"

namespace muster {

absl::StatusOr<Selection> RowsWithTarget(StoredDataset& dataset, const std::string& target,
                                         std::optional<double> ignored, std::string_view part,
                                         std::vector<std::string>& notices, int64_t first_id) {
  if (target.empty()) return Selection::All(dataset.rows());
  const size_t place = dataset.ColumnIndex(target);
  if (place == dataset.columns().size())
    return Invalid(NoSuchColumn(target, dataset.ColumnNames()));
  if (const ColumnType type = dataset.columns()[place].type;
      type == ColumnType::kList || type == ColumnType::kImage) {
    return Invalid("the target, \"", target, "\", holds ", Contents(type),
                   ", but must be one value in each row, as it is in the training data");
  }
  Selection rows = Selection::All(dataset.rows());
  int64_t lacking = 0;
  uint64_t first = 0;
  MUSTER_RETURN_IF_ERROR(
      dataset.ForEachBlock(rows, dataset.Only(target), [&](const Block& block, auto ids) {
        for (const uint64_t id : ids) {
          const BlockColumn& values = block.columns[place];
          const size_t row = id - block.rows.begin;
          if (!values.IsMissing(row) && (values.is_text() || values.numbers[row] != ignored))
            continue;
          if (lacking++ == 0) first = id;
          rows.Remove(id);
        }
        return absl::OkStatus();
      }));
  if (lacking == dataset.rows() && first_id == 0)
    return Invalid("the target, \"", target, "\", has no values");
  if (lacking > 0) {
    notices.push_back(absl::StrCat(part, ": left out ", lacking, " of ",
                                   Count(dataset.rows(), "row"), " for having no target",
                                   ignored ? absl::StrCat(" or the label ", *ignored) : "",
                                   "; the first is row ", first_id + first + 1));
  }
  return rows;
}

absl::Status CheckRows(StoredDataset& dataset, const Selection& rows, const Schema& schema,
                       const Supervision& supervision, std::string_view part,
                       std::vector<std::string>& notices) {
  MUSTER_ASSIGN_OR_RETURN(const FeatureEncoder encoder,
                          FeatureEncoder::Create(schema, supervision, dataset.columns()));
  if (supervision.targets && !supervision.weight.empty() &&
      dataset.ColumnIndex(supervision.weight) == dataset.columns().size()) {
    notices.push_back(absl::StrCat(part, ": there is no column \"", supervision.weight,
                                   "\", so its rows count alike in the scores"));
  }
  struct Novelty {
    int64_t count = 0;
    std::optional<std::string> example;  // The first unseen category.
    bool gaps = false;
  };
  std::map<std::string, Novelty> novelties;
  EncodedRows encoded;
  bool weighs = false;
  MUSTER_RETURN_IF_ERROR(
      dataset.ForEachBlock(rows, encoder.used(), [&](const Block& block, auto ids) {
        MUSTER_RETURN_IF_ERROR(encoder.Encode(block, ids, encoded));
        weighs |= encoded.weights.empty() || std::ranges::max(encoded.weights) > 0;
        encoder.ForEachUnseen(block, ids, [&](const Feature& feature, const auto& category) {
          Novelty& novelty = novelties[feature.column];
          novelty.gaps |= !category;
          if (category && novelty.count++ == 0) novelty.example = category;
        });
        return absl::OkStatus();
      }));
  if (!weighs && supervision.first_id == 0) return Invalid("every row has the weight 0");

  std::vector<std::string> with_gaps;
  for (const auto& [column, novelty] : novelties) {
    if (novelty.gaps) with_gaps.push_back(column);
    if (!novelty.example) continue;
    notices.push_back(absl::StrCat(
        part, ": in ", novelty.count, " of ", Count(rows.size(), "row"), ", column \"", column,
        "\" has a category that training never saw, such as ", Quoted(*novelty.example)));
  }
  if (!with_gaps.empty()) {
    notices.push_back(absl::StrCat(part, ": there are gaps in ", NamedColumns(with_gaps),
                                   " that had none in training. A missing number is taken as a "
                                   "usual one, and a missing category as a new one."));
  }
  return absl::OkStatus();
}

}  // namespace muster
