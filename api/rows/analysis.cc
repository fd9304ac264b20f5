// An abstract interpreter, whose values are Facts. Every branch and every loop
// must be steered by shared values, so that a batch and each of its calls alone
// go through the same instructions.

#include "api/rows/analysis.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "api/rows/fact.h"
#include "api/rows/op_rules.h"
#include "runtime/base/status.h"

namespace mlrt::internal::rows {
namespace {

// While their conditions are known, loops are followed an iteration at a time,
// which tells the lengths of their lists. That stops after these instructions.
constexpr int64_t kUnrolledSteps = 30'000;
// Nested loops and calls multiply the work.
constexpr int64_t kMostSteps = 1'000'000;
constexpr int kDeepestNesting = 32;

std::string Describe(const Instruction& at, std::string_view what) {
  return absl::StrCat("'", at.name(), "'", at.location.empty() ? "" : " at ",
                      at.location, " ", what);
}

std::optional<int64_t> KnownScalar(const Fact& fact) {
  if (!fact.elements || fact.elements->size() != 1) return std::nullopt;
  return fact.elements->front().known();
}

absl::Status CheckSteering(const Instruction& at, const Fact& selector) {
  if (selector.is_shared()) return absl::OkStatus();
  if (!selector.is_mixed())
    return Invalid(Describe(at, "is steered by the rows or by their number"));
  return Invalid(Describe(*selector.mixed_at, selector.why), ", and ",
                 Describe(at, "is steered by that"));
}

class Interpreter {
 public:
  explicit Interpreter(const Module& module) : symbols_(module) {}

  absl::StatusOr<Facts> Call(std::string_view name, const Facts& arguments) {
    const Function& function =
        symbols_.module().functions[symbols_.FunctionIndex(name)];
    steps_ += std::ssize(function.values) / 16;
    Frame frame = {function, Facts(function.values.size())};
    return Run(frame, function.body, arguments);
  }

 private:
  struct Frame {
    const Function& function;
    Facts facts;
  };
  struct Channel {
    std::optional<Fact> payload;
    bool was_read = false;
  };
  // Takes the iteration and the carried values. Gives the next condition and
  // the next values.
  using Body = absl::FunctionRef<absl::StatusOr<Facts>(const Facts&)>;

  static Facts Read(const Frame& frame, const std::vector<ValueId>& ids) {
    Facts facts;
    for (const ValueId id : ids) {
      const ValueInfo& value = frame.function.values[id];
      facts.push_back(value.is_constant() ? Fact::OfConstant(value.constant)
                                          : frame.facts[id]);
    }
    return facts;
  }

  // Symbols are new each time, so none of one iteration equals one of the next.
  void Write(Frame& frame, const std::vector<ValueId>& ids,
             const Facts& facts) {
    for (size_t i = 0; i < ids.size(); ++i) {
      const Type& type = frame.function.type(ids[i]);
      Fact& fact = frame.facts[ids[i]] = facts[i];
      if (!type.is_tensor() || fact.is_mixed()) continue;
      if (!fact.dims) fact = Fact::OfShape(type.shape);
      fact.Name(type.dtype, num_symbols_);
    }
  }

  absl::StatusOr<Facts> Run(Frame& frame, const Region& region,
                            const Facts& arguments) {
    if (++depth_ > kDeepestNesting)
      return Invalid("its calls, branches and loops nest too deeply to follow");
    Write(frame, region.arguments, arguments);
    for (const Instruction& instruction : region.instructions) {
      if (++steps_ > kMostSteps) return Invalid("it is too long to follow");
      MLRT_ASSIGN_OR_RETURN(
          const Facts results,
          Step(frame, instruction, Read(frame, instruction.operands)));
      Write(frame, instruction.results, results);
    }
    --depth_;
    return Read(frame, region.results);
  }

  absl::StatusOr<Facts> Step(Frame& frame, const Instruction& at,
                             Facts operands) {
    switch (at.opcode) {
      case Opcode::kOp:
        if (at.op->takes_body) return Run(frame, at.regions[0], operands);
        return ApplyOp(OpUse(frame.function, at, std::move(operands)));
      case Opcode::kIf:
      case Opcode::kCase:
        return Branch(frame, at, operands[0]);
      case Opcode::kWhile:
        return Loop(at, operands, [&](const Facts& arguments) {
          return Run(frame, at.regions[0], arguments);
        });
      case Opcode::kAsyncWhile:
      case Opcode::kPmap:
        return ParallelLoop(at, std::move(operands));
      case Opcode::kCall:
      case Opcode::kAsync: {
        MLRT_ASSIGN_OR_RETURN(Facts results, Call(at.target, operands));
        results.resize(at.results.size());  // There may be a future<none>.
        return results;
      }
      case Opcode::kPromise:
        return Facts(2, NewChannel());
      case Opcode::kSet:
      case Opcode::kForward:
        operands.resize(2);
        MLRT_RETURN_IF_ERROR(Set(at, operands[0], Await(at, operands[1])));
        return Facts();
      case Opcode::kAwait:
      case Opcode::kAwaitAll:
        operands.resize(at.results.size());
        return Await(at, std::move(operands));
      case Opcode::kRead:  // Nothing assigns it, or this would not be reached.
        return Facts(1);
      case Opcode::kAssign:
        break;
    }
    return Invalid(Describe(at, "changes a variable"));
  }

  Fact NewChannel() {
    channels_.emplace_back();
    return {.channel = static_cast<int>(channels_.size()) - 1};
  }

  // A future that has no channel is described by its payload.
  Fact Await(const Instruction& at, const Fact& future) {
    if (future.channel < 0) return future;
    Channel& channel = channels_[future.channel];
    channel.was_read = true;
    return channel.payload.value_or(Fact::Mixed(at, "waits for later work"));
  }
  Facts Await(const Instruction& at, Facts futures) {
    for (Fact& future : futures) future = Await(at, future);
    return futures;
  }

  // Each branch may set it.
  absl::Status Set(const Instruction& at, const Fact& promise,
                   const Fact& payload) {
    Channel& channel = channels_[promise.channel];
    if (channel.was_read && channel.payload)
      return Invalid(Describe(at, "gives a value that is awaited earlier"));
    channel.payload =
        channel.payload ? Fact::Join(*channel.payload, payload, at) : payload;
    return absl::OkStatus();
  }

  Facts Join(const Instruction& at, Facts a, const Facts& b) {
    for (size_t i = 0; i < a.size(); ++i)
      a[i] = Fact::Join(Await(at, a[i]), Await(at, b[i]), at);
    return a;
  }

  absl::StatusOr<Facts> Branch(Frame& frame, const Instruction& at,
                               const Fact& selector) {
    MLRT_RETURN_IF_ERROR(CheckSteering(at, selector));
    if (const std::optional<int64_t> known = KnownScalar(selector)) {
      const uint64_t index = at.opcode == Opcode::kIf ? *known == 0 : *known;
      return Run(frame, at.regions[std::min(index, at.regions.size() - 1)], {});
    }
    std::optional<Facts> joined;
    for (const Region& region : at.regions) {
      MLRT_ASSIGN_OR_RETURN(const Facts results, Run(frame, region, {}));
      joined = joined ? Join(at, *joined, results) : results;
    }
    return *joined;
  }

  // `state` is the condition and the carried values.
  absl::StatusOr<Facts> Loop(const Instruction& at, Facts state, Body body) {
    const auto advance = [&](const Number& iteration) {
      Facts arguments = state;
      arguments[0] = Fact::OfScalar(iteration);
      ++steps_;
      return body(arguments);
    };
    for (int64_t i = 0; KnownScalar(state[0]) == 1 && steps_ < kUnrolledSteps;
         ++i) {
      MLRT_ASSIGN_OR_RETURN(state, advance(Number::Known(i)));
    }
    // A join only ever forgets, so this ends.
    for (bool is_stable = KnownScalar(state[0]) == 0; !is_stable;) {
      MLRT_RETURN_IF_ERROR(CheckSteering(at, state[0]));
      MLRT_ASSIGN_OR_RETURN(const Facts next, advance(Number::Shared()));
      MLRT_RETURN_IF_ERROR(CheckSteering(at, next[0]));
      Facts joined = Join(at, state, next);
      is_stable = joined == state;
      state = std::move(joined);
    }
    state.erase(state.begin());
    return state;
  }

  absl::StatusOr<Facts> ParallelLoop(const Instruction& at, Facts operands) {
    const auto first_invariant =
        operands.end() - at.attributes.Get<int64_t>(kInvariantSize, 0);
    const Facts invariants(first_invariant, operands.end());
    operands.erase(first_invariant, operands.end());
    MLRT_RETURN_IF_ERROR(CheckSteering(at, operands[0]));
    const bool is_pmap = at.opcode == Opcode::kPmap;
    const std::optional<int64_t> count = KnownScalar(operands[0]);
    const auto goes_on_after = [&](std::optional<int64_t> iteration) {
      return Fact::OfScalar(count && iteration
                                ? Number::Known(*iteration + 1 < *count)
                                : Number::Shared());
    };
    if (is_pmap) operands[0] = goes_on_after(-1);
    return Loop(at, operands, [&](const Facts& state) -> absl::StatusOr<Facts> {
      Facts next = {is_pmap ? goes_on_after(KnownScalar(state[0]))
                            : NewChannel()};
      Facts arguments = is_pmap ? Facts() : next;
      for (size_t i = 1; i < state.size(); ++i) {
        arguments.push_back(state[i]);
        arguments.push_back(next.emplace_back(NewChannel()));
      }
      if (is_pmap) arguments.insert(arguments.end(), 2, state[0]);
      arguments.insert(arguments.end(), invariants.begin(), invariants.end());
      MLRT_RETURN_IF_ERROR(Call(at.target, arguments).status());
      return Await(at, std::move(next));
    });
  }

  const SymbolTable symbols_;
  std::vector<Channel> channels_;
  int num_symbols_ = 0;
  int depth_ = 0;
  int64_t steps_ = 0;
};

// A call's rows may run at any place in a batch, more than once, and even after
// the call has its answer.
absl::Status CheckPurity(const Module& module) {
  absl::Status status;
  for (const Function& function : module.functions) {
    Walk(function.body, [&](const Instruction& at) {
      if (at.opcode == Opcode::kAssign)
        status.Update(Invalid(Describe(at, "changes a variable")));
      if (at.opcode == Opcode::kOp && at.op->definition != nullptr)
        status.Update(Invalid(Describe(at, "is an op of the host's")));
      if (at.opcode == Opcode::kOp && at.op->is_random)
        status.Update(Invalid(Describe(at, "draws random numbers")));
    });
  }
  return status;
}

absl::StatusOr<Facts> InputsOf(const Function& entry) {
  Facts inputs;
  for (const ValueId id : entry.body.arguments) {
    const Type& type = entry.type(id);
    if (type.kind == Type::Kind::kList || !type.shape.has_rank()) {
      return Invalid("input '", entry.values[id].name, "' is ", type,
                     ", and not a tensor of known rank");
    }
    Fact& input = inputs.emplace_back(Fact::OfShape(type.shape));
    if (input.rank() > 0 && type.shape[0] == kUnknownDim)
      input.dims->front() = Number::Rows();
  }
  if (std::ranges::none_of(inputs, &Fact::has_rows))
    return Invalid("no input has a first dimension that may vary");
  return inputs;
}

absl::Status CheckOutput(const Function::Result& port, const Fact& output) {
  if (output.is_mixed()) {
    return Invalid(Describe(*output.mixed_at, output.why), ", and output '",
                   port.name, "' depends on that");
  }
  if (output.numbers_rows())
    return Invalid("output '", port.name, "' depends on the place of each row");
  if (port.type.kind == Type::Kind::kList || output.row_axis() != 0 ||
      !output.dims->front().Is(Number::Rows())) {
    return Invalid("output '", port.name, "' is ", port.type,
                   ", which has no row for each row of the inputs");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckIndependence(const Module& module) {
  MLRT_RETURN_IF_ERROR(CheckPurity(module));
  const Function& entry =
      module.functions[SymbolTable(module).FunctionIndex(kEntryFunction)];
  MLRT_ASSIGN_OR_RETURN(const Facts inputs, InputsOf(entry));
  MLRT_ASSIGN_OR_RETURN(const Facts outputs,
                        Interpreter(module).Call(kEntryFunction, inputs));
  for (size_t i = 0; i < outputs.size(); ++i)
    MLRT_RETURN_IF_ERROR(CheckOutput(entry.results[i], outputs[i]));
  return absl::OkStatus();
}

}  // namespace mlrt::internal::rows
