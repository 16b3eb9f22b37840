#pragma once

#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_set.h"
#include "coordinator/series/times/time_rules.h"
#include "coordinator/storage/stored_dataset.h"

namespace muster {

// Copies a dataset's rows to their points. Rows that share a point give it the mean of their
// numbers and the first of their categories by name, so the rows' order does not matter. It borrows
// all that it is given.
class GridFiller {
 public:
  // `targets` and `places` are the columns of the series' values, and of `attributes`.
  GridFiller(StoredDataset& dataset, std::vector<Attribute>& attributes, size_t covariates,
             std::span<const size_t> targets, std::span<const size_t> places)
      : dataset_(dataset),
        attributes_(attributes),
        covariates_(covariates),
        targets_(targets),
        places_(places),
        slots_(dataset.rows()) {}

  // Says where some rows go: to one series for each target. `positions` ascend.
  void Add(std::vector<std::string> names, const Timeline& timeline, const Stamps& stamps,
           std::span<const int64_t> positions);
  int64_t duplicates() const { return duplicates_; }

  // Call once. Rows that were not added are left out.
  absl::Status Fill(SeriesSet& series);

 private:
  struct Group {
    std::vector<std::string> names;
    Timeline timeline;
    Range points;
    std::vector<Series*> series;  // Until the end, only the first has the attributes.
  };

  // A row's group and its place in that, or else kShared and its place in `shared_`.
  struct Slot {
    static constexpr uint32_t kShared = UINT32_MAX;

    static constexpr uint32_t kLeftOut = kShared - 1;

    uint32_t group = kLeftOut;
    uint32_t index = 0;
  };

  struct Mean {
    double sum = 0;
    int64_t count = 0;
  };

  // A value is that of a target, or from there on, of a covariate.
  size_t values() const { return targets_.size() + covariates_; }
  void Store(size_t value, Slot slot, double number);
  void Take(size_t value, int64_t first_row, const std::vector<double>& numbers);
  absl::Status TakeStatic(size_t attribute, int64_t first_row, const std::vector<double>& numbers);
  absl::Status TakeBlock(const Block& block);

  StoredDataset& dataset_;
  std::vector<Attribute>& attributes_;
  size_t covariates_;
  std::span<const size_t> targets_;
  std::span<const size_t> places_;

  std::vector<Group> groups_;
  std::vector<Slot> slots_;  // For each row.
  std::vector<Slot> shared_;
  std::vector<Mean> means_;  // For each value of each of those.
  std::vector<double> numbers_;
  int64_t duplicates_ = 0;
};

}  // namespace muster
