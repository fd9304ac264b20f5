// The library headers that nearly every file includes. Parsing them is most of
// a compile, so ./bazelw precompiles this file and the toolchain puts it first.
// Every file must still include what it uses.

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"

#ifdef MLRT_IS_TEST
#include <random>

#include "gmock/gmock.h"
#endif
