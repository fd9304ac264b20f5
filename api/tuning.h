// The window, `parallel_iterations`, of each loop of a program. To use a file
// that mlrt-tune wrote, Program::WithTuning() is enough.
//
//   absl::StatusOr<mlrt::Program> tuned = mlrt::WithWindows(program,
//   {{"decode", 4}});

#ifndef MLRT_API_TUNING_H_
#define MLRT_API_TUNING_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "mlrt.h"

namespace mlrt {
inline namespace v2 {

// By the names of loops, as `--explain` gives them. A window is 1 or more, or
// kAutoWindow. Copies that the compiler makes of a loop share its name.
using Windows = std::map<std::string, int64_t>;

// The windows of all the `async_while` and `pmap` loops of `program`.
Windows WindowsOf(const Program& program);

// The same program, sharing its code and weights, with `windows` in place of
// those loops' own. RunOptions::parallel_iterations still overrides them. A
// name that no loop has is an error. A serial loop stays serial.
absl::StatusOr<Program> WithWindows(const Program& program,
                                    const Windows& windows);

// The contents of a tuning file that gives the model its present windows.
std::string TuningFileOf(const Program& program);

}  // namespace v2
}  // namespace mlrt

#endif  // MLRT_API_TUNING_H_
