#pragma once

namespace muster {

// Replaces LibTorch's CPU kernel for dropout's masks, for the whole process. That one can take a
// sixth of a small Transformer's step. Its draws differ, but follow the same seed.
void UseFastDropout();

}  // namespace muster
