#pragma once

#include "absl/time/time.h"
#include "core/base/status.h"
#include "core/rpc/access.h"

namespace muster {

// Settles how a caller speaks to the coordinator at `endpoint`, and adds the token of the user's
// home folder if it has no other.
//
// A caller that was given a CA uses that. Otherwise the listener decides between no TLS and the
// token's own, except that a token never crosses a network in the clear unless the caller is
// `insecure`. Finding out sends no token.
//
// It is UNAVAILABLE while nobody answers, and UNAUTHENTICATED if trying again would not help.
absl::StatusOr<Endpoint> NegotiateTransport(Endpoint endpoint, absl::Duration timeout);

}  // namespace muster
