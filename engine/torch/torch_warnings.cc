#include "engine/torch/torch_warnings.h"

#include <set>
#include <string>
#include <utility>

#include "c10/util/Exception.h"

namespace muster {

class WarningsOnce::Handler : public c10::WarningHandler {
 public:
  explicit Handler(Notify log) : log_(std::move(log)), guard_(this) {}

  void process(const c10::Warning& warning) override {
    // A text may hold a value that changes, so there is a limit.
    constexpr size_t kMostTexts = 100;
    if (seen_.size() < kMostTexts && seen_.insert(warning.msg()).second) log_(warning.msg());
  }

 private:
  Notify log_;
  std::set<std::string> seen_;
  c10::WarningUtils::WarningHandlerGuard guard_;
};

WarningsOnce::WarningsOnce(Notify log) : handler_(std::make_unique<Handler>(std::move(log))) {}
WarningsOnce::~WarningsOnce() = default;

}  // namespace muster
