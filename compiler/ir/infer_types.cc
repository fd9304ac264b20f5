#include "compiler/ir/infer_types.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"

namespace mlrt::internal {
namespace {

// Beyond this, a callee gets the widest parameters and is done later, so that
// a long chain of calls cannot overflow the stack.
constexpr int kMaxDepth = 200;

constexpr char kWidened[] = ", so they are taken as unknown";

// `values`, and all in `loop` that is made from them in any later iteration.
absl::flat_hash_set<ValueId> DependentsOf(const Instruction& loop,
                                          std::vector<ValueId> values) {
  // A negative id stands for an instruction, between its inputs and its
  // outputs.
  absl::flat_hash_map<ValueId, std::vector<ValueId>> flows_to;
  ValueId node = 0;
  const auto connect = [&](const std::vector<ValueId>& inputs,
                           const std::vector<ValueId>& outputs) {
    for (ValueId id : inputs) flows_to[id].push_back(node);
    std::ranges::copy(outputs, std::back_inserter(flows_to[node]));
  };
  const Region& body = loop.regions[0];
  Walk(body, [&](const Instruction& instruction) {
    --node;
    connect(instruction.operands, instruction.results);
    for (const Region& region : instruction.regions)
      connect(region.results, region.arguments);
  });
  for (size_t i = 1; i < body.results.size(); ++i)
    flows_to[body.results[i]].push_back(body.arguments[i]);
  absl::flat_hash_set<ValueId> reached(values.begin(), values.end());
  while (!values.empty()) {
    const ValueId from = values.back();
    values.pop_back();
    for (ValueId to : flows_to[from]) {
      if (reached.insert(to).second) values.push_back(to);
    }
  }
  return reached;
}

// Starts from the most exact types and only ever widens them. A loop that is
// visited again goes on from the types that it had, so nested loops take
// polynomial time and not exponential.
class Inference {
 public:
  Inference(Module& module, const InferOptions& options)
      : module_(module),
        symbols_(module),
        options_(options),
        states_(module.functions.size()) {
    if (options.warnings != nullptr)
      warned_.insert(options.warnings->begin(), options.warnings->end());
  }

  absl::Status Run() {
    const int entry = symbols_.FunctionIndex(kEntryFunction);
    if (entry < 0) return Invalid("there is no function @", kEntryFunction);
    states_[entry].is_called = true;
    // A callee that a later call widened makes its earlier callers stale.
    do {
      stale_ = false;
      for (State& state : states_) state.is_current = false;
      MLRT_RETURN_IF_ERROR(VisitFunction(entry, 0));
      // Functions that nothing reached keep their declared parameters.
      for (int i = 0; i < std::ssize(states_); ++i) {
        MLRT_RETURN_IF_ERROR(VisitFunction(i, 0));
      }
    } while (stale_);
    return absl::OkStatus();
  }

 private:
  struct State {
    bool is_called = false;   // Its parameters come from calls.
    bool is_current = false;  // Its body agrees with its parameters.
    bool is_active = false;
    bool has_results = false;  // A caller has relied on its results.
    // The types that carried values had before, for the loops visited so far.
    absl::flat_hash_map<ValueId, Type> declared;
  };

  // Widens `type` to cover `other`, and says whether that changed it.
  static bool Widen(Type& type, const Type& other) {
    const Type joined =
        Type::Join(type, other.Via(type.channel)).value_or(type);
    return std::exchange(type, joined) != joined;
  }

  absl::Status VisitFunction(int index, int depth) {
    State& state = states_[index];
    Function& function = module_.functions[index];
    if (state.is_current) return absl::OkStatus();
    state.is_called = state.is_current = state.is_active = true;
    MLRT_RETURN_IF_ERROR(VisitRegion(index, function.body, depth));
    state.is_active = false;
    for (size_t i = 0; i < function.results.size(); ++i) {
      const Type& returned = function.type(function.body.results[i]);
      if (!state.has_results) {
        function.results[i].type = returned;
      } else if (Widen(function.results[i].type, returned)) {
        stale_ = true;
      }
    }
    state.has_results = true;
    return absl::OkStatus();
  }

  absl::Status VisitRegion(int index, Region& region, int depth) {
    Function& function = module_.functions[index];
    for (Instruction& instruction : region.instructions) {
      if (instruction.opcode == Opcode::kWhile) {
        MLRT_RETURN_IF_ERROR(VisitWhile(index, instruction, depth + 1));
      } else if (TargetsFunction(instruction.opcode)) {
        MLRT_RETURN_IF_ERROR(VisitCall(function, instruction, depth + 1));
      } else {
        for (Region& inner : instruction.regions) {
          // Only an op's body has arguments.
          for (size_t i = 0; i < inner.arguments.size(); ++i)
            function.values[inner.arguments[i]].type =
                function.type(instruction.operands[i]);
          MLRT_RETURN_IF_ERROR(VisitRegion(index, inner, depth + 1));
        }
      }
      if (instruction.results.empty()) continue;
      absl::StatusOr<ResultTypes> inferred =
          InferResultTypes(symbols_, function, instruction);
      if (!inferred.ok()) {
        return WithContext(inferred.status(), "in @", function.name, ": ",
                           instruction.location, ": ", instruction.name());
      }
      // An op that must fail fits any shape, so it need not widen what follows.
      if (!inferred->shape_error.ok()) continue;
      for (size_t i = 0; i < instruction.results.size(); ++i) {
        function.values[instruction.results[i]].type = inferred->types[i];
      }
    }
    return absl::OkStatus();
  }

  absl::Status VisitWhile(int index, Instruction& loop, int depth) {
    Function& function = module_.functions[index];
    Region& body = loop.regions[0];
    const auto carried = [&](size_t i) -> Type& {
      return function.values[body.arguments[i]].type;
    };
    auto& declared = states_[index].declared;
    for (size_t i = 1; i < loop.operands.size(); ++i) {
      // The first time, this puts the declared type aside.
      if (declared.try_emplace(body.arguments[i], carried(i)).second)
        carried(i) = function.type(loop.operands[i]);
      Widen(carried(i), function.type(loop.operands[i]));
    }
    for (int sweep = 1;; ++sweep) {
      MLRT_RETURN_IF_ERROR(VisitRegion(index, body, depth));
      std::vector<Type> yielded;
      yielded.reserve(body.results.size());
      for (ValueId id : body.results) yielded.push_back(function.type(id));
      std::vector<ValueId> changed;
      for (size_t i = 1; i < loop.operands.size(); ++i) {
        if (Widen(carried(i), yielded[i])) changed.push_back(body.arguments[i]);
      }
      if (changed.empty()) return absl::OkStatus();
      if (sweep < options_.max_sweeps) continue;
      MLRT_RETURN_IF_ERROR(ReportWidening(loop));
      const absl::flat_hash_set<ValueId> unsettled =
          DependentsOf(loop, std::move(changed));
      for (size_t i = 1; i < loop.operands.size(); ++i) {
        if (!unsettled.contains(body.arguments[i])) continue;
        // An `assign` or a `set` may count on what the program declares.
        const Type& known = declared.at(body.arguments[i]);
        carried(i) = known.Accepts(carried(i)) ? known : known.Widest();
      }
    }
  }

  absl::Status ReportWidening(const Instruction& loop) {
    const std::string message =
        absl::StrCat("the shapes carried by loop '",
                     loop.attributes.Get(kLoopName, loop.location),
                     "' still change after ", options_.max_sweeps, " sweep(s)");
    if (options_.widening_is_an_error) return Invalid(message);
    if (options_.warnings != nullptr &&
        warned_.insert(message + kWidened).second) {
      options_.warnings->push_back(message + kWidened);
    }
    return absl::OkStatus();
  }

  absl::Status VisitCall(const Function& caller, const Instruction& call,
                         int depth) {
    const int index = symbols_.FunctionIndex(call.target);
    if (index < 0) return Invalid("there is no function @", call.target);
    State& state = states_[index];
    Function& callee = module_.functions[index];
    // The entry's parameters are its interface, and a channel's type is a
    // contract between its two ends. A parallel loop passes only its
    // invariants.
    const bool is_loop = IsParallelLoop(call.opcode);
    const size_t passed =
        call.operands.size() - (is_loop ? 1 + NumCarried(call) : 0);
    for (size_t i = 1; i <= std::min(passed, callee.body.arguments.size());
         ++i) {
      Type& parameter =
          callee.values[callee.body.arguments.end()[-static_cast<int>(i)]].type;
      const Type argument =
          caller.type(call.operands.end()[-static_cast<int>(i)]);
      if (!parameter.is_direct() || callee.name == kEntryFunction) continue;
      if (!state.is_called && parameter.Widest() == argument.Widest())
        parameter = argument;
      if (Widen(parameter, argument)) {
        state.is_current = false;
        stale_ = true;
      }
    }
    state.is_called = true;
    if (state.is_active || depth > kMaxDepth) {
      state.has_results = true;  // The declared ones will have to do.
      return absl::OkStatus();
    }
    return VisitFunction(index, depth);
  }

  Module& module_;
  const SymbolTable symbols_;
  const InferOptions& options_;
  std::vector<State> states_;
  absl::flat_hash_set<std::string> warned_;
  bool stale_ = false;
};

}  // namespace

absl::Status InferTypes(Module& module, const InferOptions& options) {
  return Inference(module, options).Run();
}

}  // namespace mlrt::internal
