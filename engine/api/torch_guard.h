#pragma once

#include <exception>

#include "absl/status/status.h"
#include "c10/util/Exception.h"

namespace muster {

// An exception guard: returns the result of `call`, or an INTERNAL status if it throws.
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
