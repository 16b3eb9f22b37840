#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "muster/v1/job.pb.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// The standings of a search: which trials are pruned, and which its model may be made of.
//
// Trials end in any order, but are *settled* in the order of their numbers, each against just the
// trials before it. A trial is pruned at the first rung where it is behind their median. So that
// none has to wait for another, a trial is stopped only at a bar that would hold whatever the
// unsettled trials turn out to score. If it ran past a rung that it should have stopped at, it is
// settled as pruned all the same. The standings therefore do not depend on the cluster.
//
// It is a value, which knows no clock and no storage.
class Trials {
 public:
  explicit Trials(const v1::SearchSpec& search);

  int64_t settled() const { return settled_; }
  bool HasEnded(int64_t number) const { return number <= settled_ || waiting_.contains(number); }

  // Sets the bars of an order that has its trial's number.
  void SetBars(v1::TrialOrder& order) const;

  // Takes a trial that has ended, and returns those that this settles. One that was cut is never
  // settled.
  std::vector<v1::Trial> Add(v1::Trial trial);

  // The trials that have ended but are not settled, marked as provisional.
  std::vector<v1::Trial> Unsettled() const;

  // The settled trials whose outcomes are kept, the best first.
  const std::vector<v1::Trial>& kept() const { return kept_; }

  // The trials to make a model of now, settled or not, the best first.
  std::vector<v1::Trial> Candidates() const;

 private:
  // The badness above which a trial is pruned at a rung, whatever the `unknown` trials before it
  // do.
  double Bar(size_t rung, int64_t unknown) const;
  int PlacesFor(const std::string& type) const;
  void Settle(v1::Trial& trial);
  void Rank(const v1::Trial& trial, std::vector<v1::Trial>& best) const;

  std::string mode_;
  bool prunes_;
  bool ensemble_;
  int64_t settled_ = 0;
  std::map<int64_t, v1::Trial> waiting_;
  std::vector<std::vector<double>> rungs_;  // The badness of the trials that reached each, sorted.
  std::vector<v1::Trial> kept_;
};

}  // namespace muster
