// Under ThreadSanitizer, Abseil's header calls a function that the prebuilt library lacks.

#ifdef __SANITIZE_THREAD__

#include "absl/synchronization/mutex.h"

void absl::Mutex::Dtor() { ABSL_TSAN_MUTEX_DESTROY(this, __tsan_mutex_not_static); }

#endif
