// The soak's models, each with the outcomes of its serial runs.

#ifndef MLRT_TESTS_RUNTIME_SOAK_MODELS_H_
#define MLRT_TESTS_RUNTIME_SOAK_MODELS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "api/mlrt.h"

namespace mlrt::internal {

// Of every run, as some models draw random numbers.
inline constexpr uint64_t kSoakSeed = 1;

struct SoakModel {
  static constexpr int kSessionRuns = 3;

  std::string name;
  std::string file;  // The contents of its .mlrt file.
  Program program;
  Values inputs;
  // What Fingerprint() gives for a session's runs, one after another. Empty if
  // the model never ends.
  std::vector<std::string> expected;
};

// Loops of real size, and `num_random` random programs, of which many fail.
std::vector<SoakModel> MakeSoakModels(int num_random);

// Every bit of the outputs, or the whole error.
std::string Fingerprint(const absl::StatusOr<Values>& outcome);

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_RUNTIME_SOAK_MODELS_H_
