#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "client/sources/column_reader.h"
#include "muster/v1/data.pb.h"
#include "muster/v1/spec.pb.h"

// The type hints that a job's earlier data and its model's inputs give for a source's columns.
namespace muster {

// Hints by column. A column that has none is unused, or in a forecast has its SeriesHint.
using HintMap = std::map<std::string, ColumnHint>;

// The hint for a column that had `type` in training. Categories that were all numbers then may
// include words now.
inline ColumnHint HintLike(v1::ColumnType type, bool categorical) {
  if (type == v1::COLUMN_TYPE_TEXT) return ColumnHint::kText;
  if (type == v1::COLUMN_TYPE_NUMBER)
    return categorical ? ColumnHint::kLabels : ColumnHint::kNumber;
  if (type == v1::COLUMN_TYPE_TIME) return ColumnHint::kTime;
  if (type == v1::COLUMN_TYPE_IMAGE) return ColumnHint::kImage;
  return type == v1::COLUMN_TYPE_LIST ? ColumnHint::kInfer : ColumnHint::kUnused;
}

// Whether a column with this hint holds categories, even if they are numbers.
inline bool IsForLabels(ColumnHint hint) {
  return hint == ColumnHint::kLabels || hint == ColumnHint::kClasses;
}

// Marks the inputs that are images, and those whose shapes leave a list's length open.
inline HintMap WithInputs(const v1::ModelSpec& model, HintMap hints) {
  for (const v1::ModelInput& input : model.inputs()) {
    const auto hint = hints.find(input.column());
    if (hint == hints.end() || hint->second != ColumnHint::kInfer) continue;
    if (input.shape().empty() || std::ranges::count(input.shape(), -1) > 0)
      hint->second = ColumnHint::kRagged;
    if (input.has_image()) hint->second = ColumnHint::kImage;
  }
  return hints;
}

}  // namespace muster
