// Loads models as they come from their frameworks, and compiles them to .mlrt.
//
//   absl::StatusOr<mlrt::Program> program = mlrt::LoadModel("vad.onnx");

#ifndef MLRT_API_COMPILER_H_
#define MLRT_API_COMPILER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mlrt.h"

namespace mlrt {
inline namespace v2 {

// What the compiler made of one loop, in the model's own names.
struct LoopReport {
  std::string name;
  std::string form;  // "while", "async_while" or "pmap".
  // "auto", "auto, at most 4" or a number; "1" for a while.
  std::string window;
  int64_t block_size = 1;  // Source iterations to each step of the loop.
  std::vector<std::string> carried;
  std::vector<std::string> invariants;
  std::vector<std::string> batched;  // Work that runs once for each block.
  std::vector<std::string> hoisted;  // Work that runs once, before the loop.
  // What keeps iterations from being independent, or from overlapping at all.
  std::string reason;
  // Whether it, a serial loop that it was split into, or a fused op of a map
  // can become machine code on this CPU, and what keeps any other part from
  // that.
  bool is_native = false;
  std::string native_obstacle;
};

// How a model of one step was driven, or how it could be.
struct StepReport {
  std::vector<std::string> carried;  // Each pair, as "INPUT=OUTPUT".
  // For a model that looks like one step, and was given none of `scan`, `carry`
  // and `generate`: the flags of the tools that would drive it.
  std::string suggestion;
};

struct CompileOptions {
  // Without it (-O0) the program is left as it was imported or written.
  bool optimize = true;
  // Narrows the shapes of inputs, by name. -1 is a dimension that may vary.
  std::map<std::string, std::vector<int64_t>> input_shapes;
  // How often to go through a loop's body to find the shapes that it carries.
  // If this is set, shapes that still change are an error. By default they are
  // taken as unknown after 10 times, with a warning.
  std::optional<int> max_shape_iterations;

  // For a TensorFlow SavedModel. By default the signature is "serving_default"
  // and the tags are {"serve"}, unless the model has just one of either.
  std::string signature;
  std::vector<std::string> tags;
  // The nodes of a TensorFlow graph, as "name" or "name:1", that are its inputs
  // and outputs. Placeholders are inputs anyway. In a frozen graph, the outputs
  // are by default the nodes that no other reads.
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;

  // Ops that the model may use besides the built-in ones. An ONNX node of a
  // custom domain finds the op that is named as its type.
  HostOps host_ops;

  std::vector<std::string>* warnings = nullptr;
  std::vector<LoopReport>* loops = nullptr;

  // For debugging: passes to leave out, and passes after which to print the
  // program, by the names that PassNames() gives.
  std::vector<std::string> disabled_passes;
  std::vector<std::string> print_after;
  std::function<void(std::string_view text)> print;

  // For a host that follows a model's files. It gets the path of each file of
  // ONNX external data, and each that text imports, before that is looked for.
  // Its error ends the load.
  std::function<absl::Status(const std::string& path)> on_data_file;

  // These put a loop around a model of one step (docs/steps.md).
  // Inputs that gain a leading time axis. Step t sees slice t of each.
  std::vector<std::string> scan;
  // Each is "INPUT=OUTPUT", for an output that is that input at the next step,
  // or "auto", to find such pairs. A session keeps them from run to run.
  std::vector<std::string> carry;
  // The shape of the zeros that a carried input starts as, by name. By default
  // an open dimension is 1, or 0 along a cache's length.
  std::map<std::string, std::vector<int64_t>> initial_shapes;
  // Makes a program that generates tokens of a decoder-only language model.
  bool generate = false;
  StepReport* step = nullptr;
};

// `path` is a .mlrt, .mlasm, .onnx or .pb file, or the folder of a SavedModel
// or of its numbered versions. A .mlrt file is already compiled, so no pass
// runs on it unless it is to be scanned or to generate.
absl::StatusOr<Program> LoadModel(const std::string& path,
                                  const CompileOptions& options = {});

// As LoadModel(), for the contents of an .onnx or .mlrt file, which need not
// outlast the call. They have no folder, so external data is an error.
absl::StatusOr<Program> LoadModelFromBytes(std::string_view bytes,
                                           const CompileOptions& options = {});

// Compiles .mlasm text. `name` stands for the file in messages.
absl::StatusOr<Program> Assemble(std::string_view text,
                                 std::string_view name = "text",
                                 const CompileOptions& options = {});

// Writes a .mlrt file, whole or not at all. It replaces an existing file only
// if that is empty, is a compiled program or is named .mlrt.
absl::Status CompileToFile(const std::string& model_path,
                           const std::string& output_path,
                           const CompileOptions& options = {});

// The contents of a .mlrt file that holds `program`, for Program::FromBytes().
absl::StatusOr<std::string> ToBytes(const Program& program);

// The text of a .mlrt file. Without `optimize`, it compiles to the same bytes.
absl::StatusOr<std::string> Disassemble(const std::string& path,
                                        const HostOps& ops = {});

std::vector<std::string> PassNames();

}  // namespace v2
}  // namespace mlrt

#endif  // MLRT_API_COMPILER_H_
