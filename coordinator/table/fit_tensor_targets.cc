#include "coordinator/table/fit_tensor_targets.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "coordinator/spec/user_model_rules.h"
#include "core/base/limits.h"
#include "core/base/wording.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"

namespace muster {
namespace {

// One column of the target, with what its training values show.
struct TargetPart {
  v1::ModelInput given;
  size_t place = 0;
  Feature feature;
  Moments moments;
  bool whole = true;

  bool binary() const { return whole && moments.least >= 0 && moments.most <= 1; }
};

absl::StatusOr<TargetPart> DescribeTarget(const v1::ModelInput& given, const Dataset& dataset) {
  TargetPart part{.given = given, .place = dataset.ColumnIndex(given.column())};
  const Column& column = dataset.columns()[part.place];
  const std::string subject = absl::StrCat("data.target: column ", Quoted(column.name));
  if (column.type != ColumnType::kNumber && column.type != ColumnType::kList) {
    return Invalid(subject, " holds ", Contents(column.type),
                   ", but a target of several values needs numbers. For labels, give each a ",
                   "column of 0 and 1.");
  }
  const int unit = column.ragged && given.shape().empty() ? 1 : RaggedUnit(given);
  part.feature = {.column = column.name,
                  .type = column.type,
                  .width = unit > 0 ? unit : column.width,
                  .ragged_unit = unit};
  if (unit > 0 || given.shape().empty()) return part;
  if (column.ragged)
    return Invalid(subject, " holds lists of several lengths, so one side of its shape must be -1");
  double size = 1;
  for (const int side : given.shape()) size *= side;
  if (size == column.width) return part;
  return Invalid(subject, " has ", column.width, " values in a row, but the shape [",
                 absl::StrJoin(given.shape(), ", "), "] takes ", size);
}

absl::Status ProfileTargets(std::vector<TargetPart>& parts, StoredDataset& dataset,
                            const Selection& train) {
  std::vector<bool> wanted(dataset.columns().size());
  for (const TargetPart& part : parts) wanted[part.place] = true;
  return dataset.ForEachBlock(train, wanted, [&](const Block& block, auto ids) {
    for (TargetPart& part : parts) {
      for (const uint64_t id : ids) {
        const std::span<const double> row =
            block.columns[part.place].NumbersOf(id - block.rows.begin, block.rows.size());
        part.moments.Add(row);
        part.whole = part.whole && std::ranges::all_of(row, [](double value) {
                       return !(value > std::floor(value));
                     });
        part.feature.width = std::max(part.feature.width, static_cast<int>(row.size()));
      }
    }
    return absl::OkStatus();
  });
}

// Whether the values are the indexes of classes, as a mask's or a text's are.
bool HoldsIndexes(const v1::JobSpec& spec, const std::vector<TargetPart>& parts) {
  const v1::TrainSpec& train = spec.train();
  const TargetPart& first = parts.front();
  if (train.has_loss() && !HasOwnLoss(train)) return train.loss() == "cross_entropy";
  if (spec.data().task() == "regression" || !IsUserModel(spec) || parts.size() > 1 ||
      !first.whole || first.given.dtype() == "float32") {
    return false;
  }
  return !std::ranges::all_of(parts, &TargetPart::binary) || first.feature.ragged() ||
         (first.given.has_dtype() && (HasOwnLoss(train) || first.given.shape_size() > 1));
}

}  // namespace

bool HasTensorTargets(const v1::DataSpec& data, const Dataset& dataset) {
  const size_t place = dataset.ColumnIndex(data.target());
  return !data.targets().empty() || (data.has_target() && place < dataset.columns().size() &&
                                     dataset.columns()[place].type == ColumnType::kList);
}

absl::StatusOr<std::vector<Feature>> FitTensorTargets(v1::JobSpec& spec, StoredDataset& dataset,
                                                      const Selection& train) {
  v1::DataSpec& data = *spec.mutable_data();
  auto given = data.targets();
  if (data.has_target()) given.Add()->set_column(data.target());
  std::vector<TargetPart> parts;
  for (const v1::ModelInput& each : given) {
    MUSTER_ASSIGN_OR_RETURN(parts.emplace_back(), DescribeTarget(each, dataset));
  }
  MUSTER_RETURN_IF_ERROR(ProfileTargets(parts, dataset, train));
  const bool indexes = HoldsIndexes(spec, parts);
  if (!data.has_task()) {
    const bool classes = indexes || std::ranges::all_of(parts, &TargetPart::binary);
    data.set_task(classes ? "classification" : "regression");
  }
  if (indexes && (!IsUserModel(spec) || parts.size() > 1)) {
    return Invalid("train.loss: cross_entropy takes one label a row or, for a model of your own, ",
                   "one list of them. For several labels of 0 and 1, use bce.");
  }

  std::vector<Feature> targets;
  int64_t width = 0;
  for (TargetPart& part : parts) {
    Feature& feature = part.feature;
    if (feature.ragged() && (parts.size() > 1 || !(indexes || HasOwnLoss(spec.train())))) {
      return Invalid("data.target: column ", Quoted(feature.column), " holds lists of any length, ",
                     "which need a model of your own, and cross_entropy or its own loss");
    }
    feature.dtype = indexes ? "int64" : "float32";
    if (data.task() == "regression") FitScaler(part.moments, data.scale(), feature);
    if (feature.scale == 0) feature.scale = 1;
    feature.flag_missing = false;
    width += feature.width;
    targets.push_back(std::move(feature));
  }
  const int64_t most = IsUserModel(spec) ? kMaxRowValues : int64_t{kMaxClasses};
  if (width <= most) return targets;
  return Invalid("data.target: has ", width, " values in a row; the limit is ", most);
}

}  // namespace muster
