// The libraries come prebuilt without a sanitizer, so their headers must not
// notice one: they would change layouts, and poison memory that the libraries
// never unpoison.

#include "absl/base/config.h"

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
