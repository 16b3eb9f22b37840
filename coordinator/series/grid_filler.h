#pragma once

#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_set.h"
#include "coordinator/series/times/time_rules.h"
#include "coordinator/storage/stored_dataset.h"

namespace muster {

// Resamples a dataset's rows onto their series' grids. Rows that share a point give it the mean of
// their numbers and the first of their categories by name, so the rows' order does not matter. It
// borrows all that it is given, and is used by one thread.
class GridFiller {
 public:
  // `targets` are the indexes of the columns that hold the series' values, and `places` are those
  // of `attributes`. The first `covariates` attributes are covariates, and the rest are static.
  GridFiller(StoredDataset& dataset, std::vector<Attribute>& attributes, size_t covariates,
             std::span<const size_t> targets, std::span<const size_t> places)
      : dataset_(dataset),
        attributes_(attributes),
        covariates_(covariates),
        targets_(targets),
        places_(places),
        slots_(dataset.rows()) {}

  // Assigns the rows of `stamps` to `positions`, which ascend, in the series `names`: one series
  // for each target.
  void Add(std::vector<std::string> names, const Timeline& timeline, const Stamps& stamps,
           std::span<const int64_t> positions);
  int64_t duplicates() const { return duplicates_; }

  // Reads the dataset into `series`, leaving out the rows that were not added. Call it once.
  absl::Status Fill(SeriesSet& series);

 private:
  // The series that one call of Add named, which share their rows and their grid.
  struct Group {
    std::vector<std::string> names;
    Timeline timeline;
    Range points;
    std::vector<Series*> series;  // Until Fill ends, only the first has the attributes.
  };

  // Where a row goes: its group, and its point's index in the group. For a row that shares its
  // point, `group` is kShared and `index` is into `shared_`.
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

  // The number of values at a point. A `value` index counts the targets, and then the covariates.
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
  std::vector<Slot> slots_;  // One for each row of the dataset.
  // The points that several rows share.
  std::vector<Slot> shared_;
  std::vector<Mean> means_;  // One for each value of each shared point.
  std::vector<double> numbers_;
  int64_t duplicates_ = 0;
};

}  // namespace muster
