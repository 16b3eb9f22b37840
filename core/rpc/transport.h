#pragma once

#include "absl/time/time.h"
#include "core/base/status.h"
#include "core/rpc/access.h"

namespace muster {

// Finds out whether a caller must use TLS with the coordinator at `endpoint`, and with which CA.
// Returns the endpoint to connect to, to which it adds the token of the user's home folder if it
// has no other.
//
// A caller that was given a CA uses that. Otherwise the listener decides between no TLS and the
// token's own, except that a token never crosses a network in the clear unless the caller is
// `insecure`. Finding out sends no token.
//
// It fails with UNAVAILABLE while nobody answers, and with UNAUTHENTICATED if trying again would
// not help.
absl::StatusOr<Endpoint> NegotiateTransport(Endpoint endpoint, absl::Duration timeout);

}  // namespace muster
