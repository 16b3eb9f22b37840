#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include "core/base/status.h"
#include "muster/v1/data.pb.h"

namespace muster {

// The splits that the trials of a search hold in memory, so that each is loaded once. Any thread
// may call it.
class SharedSplits {
 public:
  // Returns what `load` gave for the split, which must always be a T. Training encodes a split with
  // its class weights, and so has a copy of its own.
  template <typename T, typename Load>
  absl::StatusOr<std::shared_ptr<const T>> Get(const v1::Split& split, bool training,
                                               const Load& load) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const void>& held = splits_[absl::StrCat(split.dataset(), split.selection(),
                                                             split.series(), training ? "+" : "")];
    if (held == nullptr) {
      MUSTER_ASSIGN_OR_RETURN(T loaded, load());
      held = std::make_shared<const T>(std::move(loaded));
    }
    return std::static_pointer_cast<const T>(held);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const void>> splits_;
};

}  // namespace muster
