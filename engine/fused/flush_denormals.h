#pragma once

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace muster {

// A flush-to-zero guard: this thread treats denormal floats as zero while it lives. Adam's moments
// decay into them, and x86 processors handle them slowly.
class FlushDenormals {
#ifdef __SSE2__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushToZero | kDenormalsAreZero); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  static constexpr unsigned kDenormalsAreZero = 0x40;

  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace muster
