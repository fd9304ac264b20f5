#include "api/compiler.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <new>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "api/access.h"
#include "api/host_op_set.h"
#include "api/native_report.h"
#include "api/pieces.h"
#include "api/source.h"
#include "compiler/drive/drive.h"
#include "compiler/emit/writer.h"
#include "compiler/importing/beside.h"
#include "compiler/importing/file_kind.h"
#include "compiler/ir/linking.h"
#include "compiler/onnx/importer.h"
#include "compiler/passes/explain.h"
#include "compiler/passes/overriding_entry.h"
#include "compiler/passes/pipeline.h"
#include "compiler/tensorflow/importer.h"
#include "compiler/text/printer.h"
#include "runtime/base/file.h"
#include "runtime/base/float_mode.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/file_header.h"
#include "runtime/bytecode/reader.h"
#include "runtime/bytecode/verifier.h"

namespace mlrt {
inline namespace v2 {
namespace {

using internal::FileKind;
using internal::Invalid;
using internal::Module;
using internal::OpRegistry;

absl::StatusOr<Module> ReadCompiled(const std::string& path,
                                    const OpRegistry& ops) {
  MLRT_ASSIGN_OR_RETURN(Module module, internal::ReadModuleFile(path, ops));
  MLRT_RETURN_IF_ERROR(internal::WithContext(internal::Verify(module), path));
  return module;
}

absl::StatusOr<Module> Import(const std::string& path, const OpRegistry& ops,
                              const CompileOptions& options);

// The file with the graph that `location` names. It is not the end of its
// links, which has neither its name nor its neighbors.
absl::StatusOr<std::string> FindImport(const std::string& text_path,
                                       const std::string& location,
                                       const CompileOptions& options) {
  namespace fs = std::filesystem;
  const auto check = [&](const std::string& name) {
    return internal::FindBeside(text_path, name, "the import",
                                options.on_data_file)
        .status();
  };
  MLRT_RETURN_IF_ERROR(check(location));
  const fs::path folder = fs::path(text_path).parent_path();
  const fs::path named = folder / fs::path(location).lexically_normal();
  MLRT_ASSIGN_OR_RETURN(std::string graph, internal::FindGraphFile(named));
  if (internal::KindByName(graph) != FileKind::kSavedModel) return graph;
  // Each file of a SavedModel may be a link of its own.
  std::set<fs::path> parts = {graph};
  std::error_code error;
  for (fs::directory_iterator it(fs::path(graph).replace_filename("variables"),
                                 error);
       it != fs::directory_iterator(); it.increment(error))
    parts.insert(it->path());
  for (const fs::path& part : parts)
    MLRT_RETURN_IF_ERROR(check(part.lexically_relative(folder)));
  return graph;
}

// What the text at `text_path` imports. Text may not import text, which rules
// out cycles.
absl::StatusOr<Module> ImportBeside(const std::string& text_path,
                                    const std::string& location,
                                    const OpRegistry& ops,
                                    const CompileOptions& options) {
  MLRT_ASSIGN_OR_RETURN(const std::string path,
                        FindImport(text_path, location, options));
  if (internal::KindByName(path) == FileKind::kText)
    return Invalid("text cannot import text; compile '", location, "' first");
  MLRT_ASSIGN_OR_RETURN(Module module,
                        Import(path, ops,
                               {.warnings = options.warnings,
                                .on_data_file = options.on_data_file}));
  internal::SplitOffOverridingEntry(module);
  // The text is written against the signature, so no pass has a say in that.
  const std::string entry(internal::kEntryFunction);
  internal::AddPlaceParameter(module, entry);
  if (!options.optimize) return module;
  const auto results = [&]() -> auto& {
    return module.functions[internal::SymbolTable(module).FunctionIndex(entry)]
        .results;
  };
  std::vector<internal::Function::Result> declared = results();
  // Each call would otherwise get its own copy of rearranged weights.
  internal::PassContext context = {.module = module, .ops = ops};
  MLRT_RETURN_IF_ERROR(
      internal::ChooseKernels(context, {.disabled = options.disabled_passes}));
  results() = std::move(declared);
  return module;
}

absl::Status CheckNoTensorFlowOptions(const CompileOptions& options) {
  if (options.signature.empty() && options.tags.empty() &&
      options.feeds.empty() && options.fetches.empty())
    return absl::OkStatus();
  return Invalid(
      "only a TensorFlow model has signatures, tags, feeds and fetches");
}

// `file`, at `path`, holds the graph.
absl::StatusOr<Module> Read(const std::string& path,
                            const internal::InputFile& file,
                            const OpRegistry& ops,
                            const CompileOptions& options) {
  const auto imported = [&](absl::StatusOr<Module> module) {
    if (!module.ok()) module = internal::WithContext(module.status(), path);
    return internal::WithSourceId(std::move(module), file);
  };
  const FileKind kind = internal::KindByName(path);
  if (kind == FileKind::kGraphDef || kind == FileKind::kSavedModel) {
    return imported(internal::ImportTensorFlow(
        path, {options.signature, options.tags, options.feeds, options.fetches},
        ops));
  }
  if (kind == FileKind::kOther) {
    return Invalid(path,
                   ": expected a .mlrt, .mlasm, .onnx or .pb file, or the "
                   "folder of a SavedModel");
  }
  MLRT_RETURN_IF_ERROR(
      internal::WithContext(CheckNoTensorFlowOptions(options), path));
  if (kind == FileKind::kCompiled) return ReadCompiled(path, ops);
  if (kind == FileKind::kOnnx)
    return imported(internal::ImportOnnx(file, path, ops, options.on_data_file,
                                         options.warnings));
  MLRT_ASSIGN_OR_RETURN(const internal::FileContents text, file.ReadAll());
  return internal::ParseSource(
      text.bytes, std::filesystem::path(path).filename().string(), ops,
      [&](const std::string& location) {
        return ImportBeside(path, location, ops, options);
      });
}

absl::StatusOr<Module> Import(const std::string& path, const OpRegistry& ops,
                              const CompileOptions& options) {
  MLRT_ASSIGN_OR_RETURN(const internal::InputFile file,
                        internal::InputFile::Open(path));
  absl::StatusOr<Module> module = Read(path, file, ops, options);
  if (module.ok()) return module;
  // The reader of a file that was never its kind can only report a symptom.
  MLRT_RETURN_IF_ERROR(internal::WithContext(
      internal::CheckKind(file, internal::KindByName(path)), path));
  return module;
}

// With no name to go by, whatever is not a compiled program is taken for ONNX.
absl::StatusOr<Module> ImportBytes(const internal::InputFile& file,
                                   bool is_compiled, const OpRegistry& ops,
                                   const CompileOptions& options) {
  MLRT_RETURN_IF_ERROR(CheckNoTensorFlowOptions(options));
  if (is_compiled) {
    MLRT_ASSIGN_OR_RETURN(const internal::FileContents copy, file.ReadAll());
    MLRT_ASSIGN_OR_RETURN(Module module,
                          internal::ReadModule(copy.bytes, copy.owner, ops,
                                               /*may_discard=*/true));
    MLRT_RETURN_IF_ERROR(internal::Verify(module));
    return module;
  }
  absl::StatusOr<Module> module = internal::WithSourceId(
      internal::ImportOnnx(file, "", ops, nullptr, options.warnings), file);
  if (module.ok()) return module;
  MLRT_RETURN_IF_ERROR(
      internal::WithContext(internal::CheckKind(file, FileKind::kOnnx),
                            "the bytes are no whole .onnx or .mlrt file"));
  return module;
}

absl::Status NarrowInput(internal::Function& entry, const std::string& name,
                         const std::vector<int64_t>& dims) {
  const auto id = std::ranges::find(
      entry.body.arguments, name,
      [&](internal::ValueId input) { return entry.values[input].name; });
  if (id == entry.body.arguments.end())
    return Invalid("there is no such input");
  MLRT_RETURN_IF_ERROR(internal::CheckRank(std::ssize(dims)));
  internal::Type& type = entry.values[*id].type;
  internal::Shape shape;
  for (int64_t dim : dims) {
    const bool is_declared =
        dim == internal::kUnknownDim && shape.rank() < type.shape.rank();
    shape.push_back(is_declared ? type.shape[shape.rank()] : dim);
  }
  if (!shape.is_within_limit() || type.is_vacant || type.is_none() ||
      !type.shape.Covers(shape)) {
    return Invalid("[", absl::StrJoin(dims, ","), "] does not fit its type, ",
                   type);
  }
  type.shape = shape;
  return absl::OkStatus();
}

internal::DriveOptions DriverOf(const CompileOptions& options) {
  return {options.scan, options.carry, options.initial_shapes,
          options.generate};
}

// With a driver, a shape is that of the step's own input where that makes
// sense, and otherwise that of the program's.
bool NarrowsStep(const internal::Function& step, const CompileOptions& options,
                 const std::string& name, const std::vector<int64_t>& dims) {
  const auto id = std::ranges::find(
      step.body.arguments, name,
      [&](internal::ValueId input) { return step.values[input].name; });
  if (id == step.body.arguments.end()) return !options.generate;
  return std::ranges::count(options.scan, name) == 0 ||
         std::ssize(dims) == step.type(*id).shape.rank();
}

absl::Status NarrowInputs(
    Module& module, const std::map<std::string, std::vector<int64_t>>& shapes) {
  for (internal::Function& function : module.functions) {
    if (function.name != internal::kEntryFunction &&
        function.name != internal::kOverridingEntry)
      continue;
    for (const auto& [name, dims] : shapes) {
      MLRT_RETURN_IF_ERROR(
          internal::WithContext(NarrowInput(function, name, dims),
                                "the shape of input '", name, "'"));
    }
  }
  return absl::OkStatus();
}

// `options.input_shapes` are those of the driver's inputs.
absl::Status AddDriver(Module& module, const OpRegistry& ops,
                       const CompileOptions& options, bool optimize) {
  const internal::DriveOptions driver = DriverOf(options);
  if (driver.is_empty()) return absl::OkStatus();
  internal::PassContext context = {.module = module, .ops = ops};
  if (optimize && (driver.generate || !driver.scan.empty())) {
    MLRT_RETURN_IF_ERROR(internal::ChooseKernels(
        context, {.disabled = options.disabled_passes}));
  }
  MLRT_ASSIGN_OR_RETURN(std::vector<std::string> pairs,
                        internal::Drive(module, ops, driver));
  if (options.step != nullptr) options.step->carried = std::move(pairs);
  return NarrowInputs(module, options.input_shapes);
}

absl::Status RunPasses(internal::PassContext& context,
                       const CompileOptions& options) {
  const std::vector<std::string> passes = PassNames();
  for (const std::string& name : options.print_after) {
    if (std::ranges::count(passes, name) == 0) {
      return Invalid("there is no pass '", name, "'; the passes are ",
                     absl::StrJoin(passes, ", "));
    }
  }
  const auto print = [&](std::string_view pass, bool) {
    if (!options.print || std::ranges::count(options.print_after, pass) == 0)
      return;
    options.print(absl::StrCat(
        "// After ", pass, "\n",
        internal::PrintModule(context.module,
                              {.locations = false, .elide_weights = true})));
  };
  internal::MarkPureHostCalls(context.module);
  internal::NameLoops(context.module);
  std::set<std::string> loops = internal::LoopNames(context.module);
  MLRT_RETURN_IF_ERROR(AddDriver(context.module, context.ops, options, true));
  loops.merge(internal::LoopNames(context.module));
  MLRT_RETURN_IF_ERROR(internal::Optimize(
      context, {.disabled = options.disabled_passes, .after_pass = print}));
  std::ranges::set_difference(loops, internal::LoopNames(context.module),
                              std::back_inserter(context.module.removed_loops));
  return absl::OkStatus();
}

absl::Status CompileEntry(Module& module, const OpRegistry& ops,
                          const CompileOptions& options, bool optimize) {
  if (options.max_shape_iterations.value_or(1) < 1)
    return Invalid("max_shape_iterations must be at least 1");
  internal::PassContext context = {.module = module, .ops = ops};
  context.inference.max_sweeps =
      options.max_shape_iterations.value_or(context.inference.max_sweeps);
  context.inference.widening_is_an_error =
      options.max_shape_iterations.has_value();
  context.inference.warnings = options.warnings;

  if (optimize) {
    MLRT_RETURN_IF_ERROR(RunPasses(context, options));
  } else {
    MLRT_RETURN_IF_ERROR(AddDriver(module, ops, options, false));
    if (options.loops != nullptr) internal::NoteLoopValues(context);
  }
  if (options.loops == nullptr) return absl::OkStatus();
  for (internal::LoopSummary& loop : internal::SummarizeLoops(context)) {
    internal::LoopNotes& notes = loop.notes;
    options.loops->push_back({loop.name, loop.form, loop.window,
                              loop.block_size, notes.carried, notes.invariants,
                              notes.batched, notes.hoisted, notes.reason});
  }
  MLRT_RETURN_IF_ERROR(internal::Verify(module));
  internal::ReportNativeCode(module, *options.loops);
  return absl::OkStatus();
}

// `options` is a copy, which ends with only what is left to do.
absl::Status Compile(Module& module, const OpRegistry& ops,
                     CompileOptions options, bool is_compiled) {
  StepReport unasked;
  if (options.step == nullptr) {
    options.step = &unasked;
  } else {
    *options.step = {};
    if (DriverOf(options).is_empty())
      options.step->suggestion = internal::SuggestDriver(module).ToFlags();
  }
  if (!module.driver.empty() && !DriverOf(options).is_empty()) {
    if (DriverOf(options).ToFlags() != module.driver) {
      return Invalid("it was compiled with ", module.driver,
                     ", and takes no other scan, carry or generate");
    }
    options.scan = options.carry = {};
    options.generate = false;
  }
  const internal::Function& step =
      module.functions[internal::SymbolTable(module).FunctionIndex(
          internal::kEntryFunction)];
  std::map<std::string, std::vector<int64_t>> of_step = options.input_shapes;
  std::erase_if(of_step, [&](const auto& entry) {
    return !NarrowsStep(step, options, entry.first, entry.second);
  });
  for (const auto& [name, dims] : of_step) options.input_shapes.erase(name);
  MLRT_RETURN_IF_ERROR(NarrowInputs(module, of_step));

  const bool has_loop = !options.scan.empty() || options.generate;
  const bool optimize = options.optimize && (!is_compiled || has_loop);
  MLRT_RETURN_IF_ERROR(internal::CheckNoDefaults(module, DriverOf(options)));
  std::optional<Module> overriding;
  if (optimize || !DriverOf(options).is_empty())
    overriding = internal::SplitOffOverridingEntry(module);
  MLRT_RETURN_IF_ERROR(CompileEntry(module, ops, options, optimize));
  if (!overriding) return absl::OkStatus();
  // Among its further inputs, "auto" could find other pairs.
  if (!options.carry.empty()) options.carry = options.step->carried;
  MLRT_RETURN_IF_ERROR(CompileEntry(*overriding, ops,
                                    {.input_shapes = options.input_shapes,
                                     .disabled_passes = options.disabled_passes,
                                     .scan = options.scan,
                                     .carry = options.carry,
                                     .initial_shapes = options.initial_shapes,
                                     .generate = options.generate},
                                    optimize));
  internal::JoinOverridingEntry(*std::move(overriding), module);
  return absl::OkStatus();
}

absl::StatusOr<Module> ImportAndCompile(const std::string& path,
                                        const OpRegistry& ops,
                                        const CompileOptions& options) {
  const internal::DefaultFloatMode float_mode;
  MLRT_ASSIGN_OR_RETURN(const std::string file, internal::FindGraphFile(path));
  MLRT_ASSIGN_OR_RETURN(Module module, Import(file, ops, options));
  const bool is_compiled = internal::KindByName(file) == FileKind::kCompiled;
  MLRT_RETURN_IF_ERROR(
      internal::WithContext(Compile(module, ops, options, is_compiled), path));
  return module;
}

constexpr internal::FileFormat kCompiledFile = {
    "a compiled program",
    ".mlrt",
    {internal::kFileMagic.data(), internal::kFileMagic.size()}};

}  // namespace

absl::StatusOr<Program> LoadModel(const std::string& path,
                                  const CompileOptions& options) try {
  MLRT_ASSIGN_OR_RETURN(const auto ops,
                        internal::RegistryWith(options.host_ops));
  MLRT_ASSIGN_OR_RETURN(Module module, ImportAndCompile(path, *ops, options));
  return Access::MakeProgram(std::move(module), ops);
} catch (const std::bad_alloc&) {
  return internal::NoMemoryForProgram();
}

absl::StatusOr<Program> LoadModelFromBytes(std::string_view bytes,
                                           const CompileOptions& options) try {
  MLRT_ASSIGN_OR_RETURN(const auto ops,
                        internal::RegistryWith(options.host_ops));
  const internal::DefaultFloatMode float_mode;
  MLRT_ASSIGN_OR_RETURN(const internal::InputFile file,
                        internal::InputFile::InMemory(bytes, "the model"));
  const bool is_compiled = bytes.starts_with(kCompiledFile.beginning);
  MLRT_ASSIGN_OR_RETURN(Module module,
                        ImportBytes(file, is_compiled, *ops, options));
  MLRT_RETURN_IF_ERROR(Compile(module, *ops, options, is_compiled));
  return Access::MakeProgram(std::move(module), ops);
} catch (const std::bad_alloc&) {
  return internal::NoMemoryForProgram();
}

absl::StatusOr<Program> Assemble(std::string_view text, std::string_view name,
                                 const CompileOptions& options) try {
  MLRT_ASSIGN_OR_RETURN(const auto ops,
                        internal::RegistryWith(options.host_ops));
  const internal::DefaultFloatMode float_mode;
  MLRT_ASSIGN_OR_RETURN(Module module, internal::ParseSource(text, name, *ops));
  MLRT_RETURN_IF_ERROR(Compile(module, *ops, options, false));
  return Access::MakeProgram(std::move(module), ops);
} catch (const std::bad_alloc&) {
  return internal::NoMemoryForProgram();
}

absl::Status CompileToFile(const std::string& model_path,
                           const std::string& output_path,
                           const CompileOptions& options) try {
  MLRT_RETURN_IF_ERROR(internal::CheckReplaceable(output_path, kCompiledFile));
  MLRT_ASSIGN_OR_RETURN(const auto ops,
                        internal::RegistryWith(options.host_ops));
  MLRT_ASSIGN_OR_RETURN(const Module module,
                        ImportAndCompile(model_path, *ops, options));
  return internal::WriteModuleFile(module, output_path);
} catch (const std::bad_alloc&) {
  return internal::NoMemoryForProgram();
}

absl::StatusOr<std::string> ToBytes(const Program& program) try {
  const internal::Executable& executable = Access::ExecutableOf(program);
  MLRT_ASSIGN_OR_RETURN(const Module module,
                        executable.packings.Restore(executable.module));
  return internal::WriteModule(module);
} catch (const std::bad_alloc&) {
  return internal::NoMemoryForProgram();
}

absl::StatusOr<std::string> Disassemble(const std::string& path,
                                        const HostOps& ops) try {
  MLRT_ASSIGN_OR_RETURN(const auto registry, internal::RegistryWith(ops));
  const internal::DefaultFloatMode float_mode;
  MLRT_ASSIGN_OR_RETURN(const Module module, ReadCompiled(path, *registry));
  return internal::PrintModule(module);
} catch (const std::bad_alloc&) {
  return internal::NoMemoryForProgram();
}

std::vector<std::string> PassNames() { return internal::PassNames(); }

}  // namespace v2

absl::Status internal::CompileToPieces(
    const std::string& model_path, const CompileOptions& options,
    absl::FunctionRef<absl::Status(absl::Span<const std::string_view>)>
        take) try {
  MLRT_ASSIGN_OR_RETURN(const auto ops, RegistryWith(options.host_ops));
  MLRT_ASSIGN_OR_RETURN(const Module module,
                        ImportAndCompile(model_path, *ops, options));
  return WriteModulePieces(module, take);
} catch (const std::bad_alloc&) {
  return NoMemoryForProgram();
}

absl::StatusOr<Program> internal::AdoptProgram(
    const FileContents& contents) try {
  MLRT_ASSIGN_OR_RETURN(const auto ops, RegistryWith({}));
  MLRT_ASSIGN_OR_RETURN(
      Module module,
      ReadModule(contents.bytes, contents.owner, *ops, /*may_discard=*/true));
  return Access::MakeProgram(std::move(module), ops);
} catch (const std::bad_alloc&) {
  return NoMemoryForProgram();
}

}  // namespace mlrt
