#pragma once

#include <memory>

#include "engine/api/engine_settings.h"

namespace muster {

// A guard for LibTorch's warnings, some of which come at every pass. While it lives, it gives each
// text that is raised on this thread to `log`, and only once.
class WarningsOnce {
 public:
  explicit WarningsOnce(Notify log);
  ~WarningsOnce();

 private:
  class Handler;
  std::unique_ptr<Handler> handler_;
};

}  // namespace muster
