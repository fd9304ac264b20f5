// Finds the loops whose trip count is known on entry, and gives them the one
// form that TripCount() knows.
//
// A *counter* is an integer that changes by a constant step in each iteration.
// The loop's condition must be made of `and`s of invariants and of comparisons
// between a counter and an invariant. Carried counters are then computed from
// the iteration, so they no longer tie one iteration to the next.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/passes/analysis.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
// Keeps sums of steps far from overflow, even in 32 bits.
constexpr int64_t kLargestStep = 1 << 20;
constexpr int kLongestChain = 16;

// The value of `root` plus `offset`. The root is an argument of the body.
struct Offset {
  ValueId root;
  int64_t offset;
};

// The loop goes on while `counter` has not passed `bound`, in its direction.
struct Test {
  enum class Kind { kBefore, kUpTo, kUntilEqual };
  Offset counter;
  ValueId bound;
  Kind kind;
};

class Counter {
 public:
  Counter(Function& function, const Definitions& definitions, Instruction& loop)
      : function_(function),
        definitions_(definitions),
        loop_(loop),
        body_(loop.regions[0]),
        defined_(DefinedIn(body_)),
        arguments_(body_.arguments.begin(), body_.arguments.end()) {
    steps_[body_.arguments[0]] = 1;
    for (size_t i = 1; i < body_.arguments.size(); ++i) {
      const std::optional<Offset> next = AsOffset(body_.results[i]);
      if (next && next->root == body_.arguments[i] && next->offset != 0) {
        steps_[next->root] = next->offset;
        starts_[next->root] = loop.operands[i];
      }
    }
  }

  bool Rewrite(ModuleRewriter& rewriter, Builder& b) {
    std::optional<ValueId> count = TripCount(function_, definitions_, loop_);
    if (count ? starts_.empty() : !FindTests()) return false;
    const auto may_miss = [&](const Test& test) { return MayMissBound(test); };
    if (std::ranges::any_of(tests_, may_miss) &&
        !(rewriter.MayWrap(loop_, 1) && rewriter.MayCopy(loop_))) {
      return false;
    }
    std::optional<ValueId> is_exact;
    if (!count) count = EmitCount(b, is_exact);
    if (!is_exact) {
      EmitCountedLoop(b, *count, loop_.results);
      return true;
    }
    // The count is wrong if the counter would wrap around first.
    Instruction original = Cloner(function_, function_).Clone(loop_);
    Instruction choice = {
        .opcode = Opcode::kIf,
        .operands = {*is_exact},
        .results = loop_.results,
        .regions = {{.results = Twins(function_, loop_.results)},
                    {.results = original.results}},
        .location = loop_.location};
    choice.regions[1].instructions.push_back(std::move(original));
    Builder inner = b.In(choice.regions[0]);
    EmitCountedLoop(inner, *count, choice.regions[0].results);
    b.TakeStatusOf(inner);
    b.Append(std::move(choice));
    return true;
  }

 private:
  std::optional<Offset> AsOffset(ValueId id) const {
    const Type& type = function_.type(id);
    if (!type.is_scalar() ||
        (type.dtype != DType::kI64 && type.dtype != DType::kI32))
      return std::nullopt;
    int64_t offset = 0;
    for (int length = 0; length < kLongestChain && defined_.contains(id);
         ++length) {
      if (arguments_.contains(id)) {
        return function_.type(id).is_scalar()
                   ? std::optional(Offset{id, offset})
                   : std::nullopt;
      }
      const Instruction* op = definitions_.Find(id);
      if (op == nullptr || !(op->IsOp("add") || op->IsOp("sub"))) break;
      const std::optional<int64_t> term =
          ConstantInt(function_, op->operands[1]);
      if (!term || *term > kLargestStep || *term < -kLargestStep) break;
      offset += op->IsOp("add") ? *term : -*term;
      id = op->operands[0];
    }
    return std::nullopt;
  }

  bool FindTests() {
    if (!function_.type(loop_.operands[0]).is_scalar()) return false;
    ValueIds conditions = {body_.results[0]};
    for (int seen = 0; !conditions.empty(); ++seen) {
      const ValueId condition = conditions.back();
      conditions.pop_back();
      if (seen > kLongestChain || !function_.type(condition).is_scalar())
        return false;
      const Instruction* op = definitions_.Find(condition);
      if (!defined_.contains(condition)) {
        invariant_conditions_.push_back(condition);
      } else if (op != nullptr && op->IsOp("and")) {
        conditions.insert(conditions.end(), op->operands.begin(),
                          op->operands.end());
      } else if (op == nullptr || !AddTest(*op)) {
        return false;
      }
    }
    return !tests_.empty();
  }

  bool AddTest(const Instruction& op) {
    const Instruction* negated =
        op.IsOp("not") ? definitions_.Find(op.operands[0]) : nullptr;
    const Instruction& comparison = negated != nullptr ? *negated : op;
    const std::string_view name = comparison.op->name;
    const bool is_order =
        name.starts_with("less") || name.starts_with("greater");
    if (!is_order && name != (negated != nullptr ? "equal" : "not_equal"))
      return false;
    for (int side : {0, 1}) {
      const std::optional<Offset> counter = AsOffset(comparison.operands[side]);
      const ValueId bound = comparison.operands[1 - side];
      if (!counter || !steps_.contains(counter->root) ||
          defined_.contains(bound))
        continue;
      const int64_t step = steps_[counter->root];
      const bool stays_below =
          name.starts_with("less") ^ (side == 1) ^ (negated != nullptr);
      if (is_order ? stays_below != (step > 0) : std::abs(step) != 1)
        return false;
      const bool includes_bound =
          name.ends_with("_equal") ^ (negated != nullptr);
      tests_.push_back({*counter, bound,
                        !is_order        ? Test::Kind::kUntilEqual
                        : includes_bound ? Test::Kind::kUpTo
                                         : Test::Kind::kBefore});
      return true;
    }
    return false;
  }

  bool MayMissBound(const Test& test) const {
    return test.kind != Test::Kind::kBefore ||
           std::abs(steps_.at(test.counter.root)) > 1;
  }

  static ValueId Cast(Builder& b, ValueId id, DType dtype = DType::kI64) {
    return b.dtype(id) == dtype ? id : b.Op("cast", {id}, {{"to", dtype}});
  }
  static ValueId Integer(Builder& b, DType dtype, int64_t value) {
    return b.Constant(dtype == DType::kI32
                          ? Value::Of(static_cast<int32_t>(value))
                          : Value::Of(value));
  }

  // How many iterations follow the first before `test` fails. Adds to
  // `is_exact` what must hold for that to be so.
  ValueId EmitRepeats(Builder& b, const Test& test,
                      std::optional<ValueId>& is_exact) {
    const DType dtype = b.dtype(test.bound);
    const int64_t step = steps_[test.counter.root];
    const auto start = starts_.find(test.counter.root);
    ValueId first =
        b.Op("add", {start == starts_.end() ? b.Int(0) : start->second,
                     Integer(b, dtype, test.counter.offset)});
    ValueId bound = test.bound;
    // Flipping every bit reverses the order, and cannot overflow.
    if (step < 0) {
      first = b.Op("sub", {Integer(b, dtype, -1), first});
      bound = b.Op("sub", {Integer(b, dtype, -1), bound});
    }
    first = Cast(b, first);
    bound = Cast(b, bound);
    const auto require = [&](ValueId condition) {
      is_exact = is_exact ? b.Op("and", {*is_exact, condition}) : condition;
    };
    const int64_t stride = std::abs(step);
    if (test.kind == Test::Kind::kUntilEqual) {
      require(b.Op("less_equal", {first, bound}));
    } else if (MayMissBound(test)) {
      const int64_t largest =
          dtype == DType::kI32 ? std::numeric_limits<int32_t>::max() : kLargest;
      require(b.Op("less_equal", {bound, b.Int(largest - stride)}));
    }
    if (test.kind == Test::Kind::kUpTo) bound = b.Op("add", {bound, b.Int(1)});
    // A distance that overflows is as good as endless.
    ValueId distance = b.Op("sub", {b.Op("max", {bound, first}), first});
    if (dtype == DType::kI64) {
      distance = b.Op("where", {b.Op("less", {distance, b.Int(0)}),
                                b.Int(kLargest), distance});
    }
    if (stride == 1) return distance;
    return b.Op(
        "add",
        {b.Op("div", {distance, b.Int(stride)}),
         b.Op("min", {b.Op("mod", {distance, b.Int(stride)}), b.Int(1)})});
  }

  // Whether the first condition is the one test, made one step earlier, and
  // that is "0 < bound". The count is then the bound itself.
  bool CountsFromZero(const Test& test) {
    const auto start = starts_.find(test.counter.root);
    if (test.kind != Test::Kind::kBefore || steps_[test.counter.root] != 1 ||
        test.counter.offset != 1 ||
        (start != starts_.end() &&
         ConstantInt(function_, start->second) != 0)) {
      return false;
    }
    if (ConstantInt(function_, test.bound) > 0) return true;
    ValueIds conditions = {loop_.operands[0]};
    for (size_t i = 0; i < conditions.size() && i < kLongestChain; ++i) {
      const Instruction* op = definitions_.Find(conditions[i]);
      if (op == nullptr) continue;
      if (op->IsOp("and"))
        conditions.insert(conditions.end(), op->operands.begin(),
                          op->operands.end());
      if (op->IsOp("less") && ConstantInt(function_, op->operands[0]) == 0 &&
          op->operands[1] == test.bound) {
        return true;
      }
    }
    return false;
  }

  ValueId EmitCount(Builder& b, std::optional<ValueId>& is_exact) {
    std::optional<ValueId> count;
    for (const Test& test : tests_) {
      ValueId trips = 0;
      if (CountsFromZero(test)) {
        trips = Cast(b, test.bound);
        stays_in_range_.insert(test.counter.root);
      } else {
        trips = b.Op(
            "add",
            {b.Op("min", {EmitRepeats(b, test, is_exact), b.Int(kLargest - 1)}),
             b.Int(1)});
      }
      count = count ? b.Op("min", {*count, trips}) : trips;
    }
    for (ValueId condition : invariant_conditions_)
      count = b.Op("where", {condition, *count, b.Int(1)});
    return b.Op("where", {loop_.operands[0], *count, b.Int(0)});
  }

  // start + step * iterations, wrapping around as the additions would.
  ValueId EmitCounter(Builder& b, ValueId root, ValueId iterations) {
    const DType dtype = b.dtype(root);
    ValueId distance = Cast(b, iterations, dtype);
    if (steps_[root] != 1)
      distance = b.Op("mul", {distance, Integer(b, dtype, steps_[root])});
    return b.Op("add", {distance, starts_[root]});
  }

  void EmitCountedLoop(Builder& b, ValueId count, ValueIds results) {
    Instruction counted = {
        .opcode = Opcode::kWhile,
        .operands = {b.Op("less", {b.Int(0), count})},
        .attributes = loop_.attributes,
        .regions = {{.arguments = {body_.arguments[0]}, .results = {0}}},
        .location = loop_.location};
    Region& body = counted.regions[0];
    const ValueId iteration = body.arguments[0];
    Builder inner = b.In(body);
    for (size_t i = 1; i < body_.arguments.size(); ++i) {
      const ValueId carried = body_.arguments[i];
      if (starts_.contains(carried)) {
        EmitCounter(inner, carried, iteration);
        inner.RenameLastResults({carried});
        EmitCounter(b, carried, b.Op("max", {count, b.Int(0)}));
        b.RenameLastResults({results[i - 1]});
      } else {
        counted.operands.push_back(loop_.operands[i]);
        counted.results.push_back(results[i - 1]);
        body.arguments.push_back(carried);
        body.results.push_back(body_.results[i]);
      }
    }
    for (Instruction& instruction : body_.instructions) {
      // As an index, such a counter is the iteration, whatever its width.
      if ((instruction.IsOp("gather") || instruction.IsOp("list_get") ||
           instruction.IsOp("list_set")) &&
          IsTheIteration(instruction.operands[1])) {
        instruction.operands[1] = iteration;
      }
      inner.Append(std::move(instruction));
    }
    body.results[0] =
        inner.Op("less", {inner.Op("add", {iteration, inner.Int(1)}), count});
    b.TakeStatusOf(inner);
    b.Append(std::move(counted));
  }

  bool IsTheIteration(ValueId id) {
    const auto is_as_narrow = [&](ValueId root) {
      return function_.type(root) == function_.type(id);
    };
    return starts_.contains(id) && steps_[id] == 1 &&
           ConstantInt(function_, starts_[id]) == 0 &&
           std::ranges::any_of(stays_in_range_, is_as_narrow);
  }

  Function& function_;
  const Definitions& definitions_;
  Instruction& loop_;
  Region& body_;
  const ValueSet defined_;
  const ValueSet arguments_;
  // Of the counters among the arguments.
  absl::flat_hash_map<ValueId, int64_t> steps_;
  ValueMap starts_;          // Of those that are carried.
  ValueSet stays_in_range_;  // Those that count from 0 to a bound.
  std::vector<Test> tests_;
  ValueIds invariant_conditions_;
};

}  // namespace

void CountLoops(PassContext& context) {
  ModuleRewriter rewriter(context);
  rewriter.ForEachFunction([&](Function& function) {
    const Definitions definitions(function);
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst,
                           [&](Instruction& loop, Builder& builder) {
                             return loop.opcode == Opcode::kWhile &&
                                    Counter(function, definitions, loop)
                                        .Rewrite(rewriter, builder);
                           });
  });
}

}  // namespace mlrt::internal
