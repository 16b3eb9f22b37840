#pragma once

#include <exception>

#include "absl/status/status.h"
#include "c10/util/Exception.h"

namespace muster {

// Returns what `call` does, or the exception that LibTorch threw in it as a status.
template <typename Call>
auto GuardTorch(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const c10::Error& error) {
    return absl::InternalError(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace muster
