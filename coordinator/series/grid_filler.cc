#include "coordinator/series/grid_filler.h"

#include <cmath>
#include <utility>

#include "core/base/wording.h"

namespace muster {

void GridFiller::Add(std::vector<std::string> names, const Timeline& timeline, const Stamps& stamps,
                     std::span<const int64_t> positions) {
  const Range points{positions.front(), positions.back() + 1};
  for (size_t begin = 0, end = 0; begin < stamps.size(); begin = end) {
    while (end < stamps.size() && positions[end] == positions[begin]) ++end;
    Slot slot{static_cast<uint32_t>(groups_.size()),
              static_cast<uint32_t>(positions[begin] - points.begin)};
    if (end - begin > 1) {
      shared_.push_back(
          std::exchange(slot, {Slot::kShared, static_cast<uint32_t>(shared_.size())}));
      duplicates_ += static_cast<int64_t>(end - begin - 1);
    }
    for (size_t i = begin; i < end; ++i) slots_[stamps[i].row] = slot;
  }
  groups_.push_back({std::move(names), timeline, points});
}

void GridFiller::Store(size_t value, Slot slot, double number) {
  const std::vector<Series*>& series = groups_[slot.group].series;
  if (value < series.size()) {
    series[value]->target[slot.index] = number;
  } else {
    series.front()->covariates[value - series.size()][slot.index] = static_cast<float>(number);
  }
}

void GridFiller::Take(size_t value, int64_t first_row, const std::vector<double>& numbers) {
  const Attribute* attribute =
      value < targets_.size() ? nullptr : &attributes_[value - targets_.size()];
  for (const double number : numbers) {
    const Slot slot = slots_[first_row++];
    if (std::isnan(number) || slot.group == Slot::kLeftOut) continue;
    if (slot.group != Slot::kShared) {
      Store(value, slot, number);
      continue;
    }
    Mean& mean = means_[slot.index * values() + value];
    if (attribute == nullptr || !attribute->categorical) {
      mean = {mean.sum + number, mean.count + 1};
      continue;
    }
    const std::vector<std::string>& words = attribute->categories.words();
    if (mean.count == 0 ||
        words[static_cast<size_t>(number)] < words[static_cast<size_t>(mean.sum)]) {
      mean = {number, 1};
    }
  }
}

absl::Status GridFiller::TakeStatic(size_t attribute, int64_t first_row,
                                    const std::vector<double>& numbers) {
  for (const double number : numbers) {
    const Slot slot = slots_[first_row++];
    if (slot.group == Slot::kLeftOut) continue;
    const Group& group =
        groups_[slot.group == Slot::kShared ? shared_[slot.index].group : slot.group];
    double& held = group.series.front()->statics[attribute - covariates_];
    if (std::isnan(held)) held = number;
    if (std::isnan(number) || held == number) continue;
    return Invalid(
        "row ", first_row, ", column \"", attributes_[attribute].column,
        "\": it is static, but changes within series ", Quoted(group.names.front()),
        ". If its values tell series apart, add it to data.series.id. Otherwise move it to "
        "data.past_covariates or data.future_covariates.");
  }
  return absl::OkStatus();
}

absl::Status GridFiller::TakeBlock(const Block& block) {
  const int64_t first_row = block.rows.begin;
  for (size_t t = 0; t < targets_.size(); ++t) {
    const std::vector<double>& numbers = block.columns[targets_[t]].numbers;
    MUSTER_RETURN_IF_ERROR(CheckNumbers(numbers, first_row, dataset_.columns()[targets_[t]]));
    Take(t, first_row, numbers);
  }
  for (size_t a = 0; a < attributes_.size(); ++a) {
    MUSTER_RETURN_IF_ERROR(attributes_[a].Read(block, places_[a], numbers_));
    if (a < covariates_) {
      Take(targets_.size() + a, first_row, numbers_);
    } else {
      MUSTER_RETURN_IF_ERROR(TakeStatic(a, first_row, numbers_));
    }
  }
  return absl::OkStatus();
}

absl::Status GridFiller::Fill(SeriesSet& series) {
  for (Group& group : groups_) {
    for (const std::string& name : group.names) {
      Series& own = series[name] = {.timeline = group.timeline, .first = group.points.begin};
      own.GrowTo(group.points.end, group.series.empty() ? covariates_ : 0);
      own.statics.resize(attributes_.size() - covariates_, kMissingNumber);
      group.series.push_back(&own);
    }
  }
  means_.resize(shared_.size() * values());
  std::vector<bool> wanted(dataset_.columns().size());
  for (const size_t place : targets_) wanted[place] = true;
  for (const size_t place : places_) wanted[place] = true;
  MUSTER_RETURN_IF_ERROR(
      dataset_.ForEachBlock(Selection::All(dataset_.rows()), wanted,
                            [this](const Block& block, auto /*ids*/) { return TakeBlock(block); }));
  for (size_t i = 0; i < means_.size(); ++i) {
    if (means_[i].count == 0) continue;
    Store(i % values(), shared_[i / values()],
          means_[i].sum / static_cast<double>(means_[i].count));
  }
  for (const Group& group : groups_) {
    for (Series* own : std::span(group.series).subspan(1)) {
      own->covariates = group.series.front()->covariates;
    }
  }
  return absl::OkStatus();
}

}  // namespace muster
