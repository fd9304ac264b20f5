// Makes an `async_while` of a loop whose iterations can overlap.
//
// The body is put in this order: what the predicate needs; what needs no other
// carried value; what the next iteration needs; and the rest. Each await stands
// just before its first use and each promise just after its producer. An
// iteration then holds a carried value from the one to the other, and the
// longest such span is how often iterations can start.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/passes/analysis.h"
#include "compiler/passes/cost.h"
#include "compiler/passes/parallel_body.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// Overlap must save more than the hand-overs and the colder caches cost.
constexpr double kLeastOverlapNanos = 3000;
constexpr double kLeastOverlapShare = 0.15;

// When each part of the body runs. Position 0 is the predicate, and the others
// are those of the carried values among the loop's arguments.
class Schedule {
 public:
  static constexpr int kNever = -1;

  Schedule(const Function& function, const Instruction& loop)
      : function_(function), loop_(loop), body_(loop.regions[0]) {
    for (const Instruction& instruction : body_.instructions) {
      for (ValueId id : instruction.results)
        producer_[id] = static_cast<int>(reads_.size());
      reads_.push_back(Reads(function, instruction));
    }
    ChooseOrder();
    PlaceAwaitsAndSets();
  }

  std::vector<int> order;  // Of the body's instructions.
  // For each position, how many instructions run before it.
  std::vector<int> await_at;
  std::vector<int> set_at;

 private:
  // What each instruction must follow: its producers, and enough of what may
  // fail or has effects that the same iterations of inner loops fail first.
  std::vector<std::vector<int>> FindNeeds() const {
    std::vector<std::vector<int>> needs(reads_.size());
    int last_barrier = -1;
    std::vector<int> fallible_since;
    for (int i = 0; i < std::ssize(reads_); ++i) {
      for (ValueId id : reads_[i]) {
        if (const auto found = producer_.find(id); found != producer_.end())
          needs[i].push_back(found->second);
      }
      const Instruction& instruction = body_.instructions[i];
      if (HowItMayFail(function_, instruction) == Failure::kNever) continue;
      if (last_barrier >= 0) needs[i].push_back(last_barrier);
      if (instruction.opcode == Opcode::kOp) {
        fallible_since.push_back(i);
      } else {
        std::ranges::copy(std::exchange(fallible_since, {}),
                          std::back_inserter(needs[i]));
        last_barrier = i;
      }
    }
    return needs;
  }

  void ChooseOrder() {
    const std::vector<std::vector<int>> needs = FindNeeds();
    const int size = static_cast<int>(reads_.size());
    const std::vector<const Instruction*> sinks = FindSinks(function_, loop_);
    std::vector<int> phase(size, 3);
    const auto pull_forward = [&](int to) {
      for (int i = size - 1; i >= 0; --i) {
        if (phase[i] > to) continue;
        for (int needed : needs[i]) phase[needed] = std::min(phase[needed], to);
      }
    };
    for (size_t position = 0; position < body_.results.size(); ++position) {
      const auto producer = producer_.find(body_.results[position]);
      if (producer == producer_.end() || sinks[position] != nullptr) continue;
      phase[producer->second] =
          std::min(phase[producer->second], position == 0 ? 0 : 2);
    }
    pull_forward(0);
    pull_forward(2);

    ValueSet not_yet_awaited(body_.arguments.begin() + 1,
                             body_.arguments.end());
    for (int i = 0; i < size; ++i) {
      if (phase[i] != 0) continue;
      for (ValueId id : reads_[i]) not_yet_awaited.erase(id);
    }
    for (int i = 0; i < size; ++i) {
      if (std::ranges::none_of(
              reads_[i],
              [&](ValueId id) { return not_yet_awaited.contains(id); }) &&
          std::ranges::all_of(needs[i],
                              [&](int needed) { return phase[needed] <= 1; })) {
        phase[i] = std::min(phase[i], 1);
      }
    }
    order.resize(size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int i) { return phase[i]; });
  }

  void PlaceAwaitsAndSets() {
    absl::flat_hash_map<ValueId, int> first_read;
    absl::flat_hash_map<ValueId, int> done_with;
    absl::flat_hash_map<ValueId, int> ready;
    ValueSet overwritten;
    for (int at = 0; at < std::ssize(order); ++at) {
      const Instruction& instruction = body_.instructions[order[at]];
      for (ValueId id : reads_[order[at]]) {
        first_read.emplace(id, at);
        done_with[id] = at + 1;
        if (instruction.opcode != Opcode::kOp ||
            (instruction.op->updates_in_place &&
             instruction.operands[0] == id)) {
          overwritten.insert(id);
        }
      }
      for (ValueId id : instruction.results) ready[id] = at + 1;
    }
    const ValueSet is_yielded(body_.results.begin(), body_.results.end());
    await_at = {kNever};
    for (size_t i = 1; i < body_.arguments.size(); ++i) {
      const ValueId carried = body_.arguments[i];
      // One that is only passed on is awaited last of all.
      const int unread = is_yielded.contains(carried)
                             ? static_cast<int>(order.size())
                             : kNever;
      ready[carried] = await_at.emplace_back(
          first_read.contains(carried) ? first_read[carried] : unread);
    }
    for (size_t i = 0; i < body_.results.size(); ++i) {
      const ValueId next = body_.results[i];
      // While this iteration still reads a value, the next would have to copy
      // it to write to it.
      constexpr double kCheapToCopy = 4096;
      const Type& type = function_.type(next);
      const bool is_small = type.is_tensor() && type.shape.is_static() &&
                            GuessBytes(type) <= kCheapToCopy;
      const bool must_keep =
          i > 0 && !is_small && overwritten.contains(body_.arguments[i]);
      set_at.push_back(std::max(ready[next], must_keep ? done_with[next] : 0));
    }
  }

  const Function& function_;
  const Instruction& loop_;
  const Region& body_;
  std::vector<ValueIds> reads_;
  absl::flat_hash_map<ValueId, int> producer_;
};

struct Overlap {
  double nanos = 0;  // That an iteration can share with the one before.
  double share = 0;
  std::string limit;  // What holds the rest.
};

Overlap EstimateOverlap(const Function& function, const Instruction& loop,
                        const Schedule& schedule, CostModel& costs) {
  const Region& body = loop.regions[0];
  std::vector<double> time = {0};
  for (int i : schedule.order)
    time.push_back(time.back() + costs.Of(function, body.instructions[i]));
  double longest = time[schedule.set_at[0]];
  std::string limit = "its condition";
  for (size_t i = 1; i < body.arguments.size(); ++i) {
    if (schedule.await_at[i] == Schedule::kNever) continue;
    const double span = time[schedule.set_at[i]] - time[schedule.await_at[i]];
    if (span <= longest) continue;
    longest = span;
    limit = absl::StrCat("the carried value '",
                         NameOf(function, body.arguments[i]), "'");
  }
  return {time.back() - longest, 1 - longest / std::max(time.back(), 1.0),
          limit};
}

// The body's iteration count becomes a carried value like any other.
void CarryTheIteration(Builder& b, Instruction& loop) {
  Region& body = loop.regions[0];
  const ValueId iteration = std::exchange(
      body.arguments[0], b.function().AddValue(Type::Scalar(DType::kI64)));
  Region increment;
  Builder inner = b.In(increment);
  body.results.push_back(inner.Op("add", {iteration, inner.Int(1)}));
  body.instructions.insert(body.instructions.begin(),
                           std::move(increment.instructions[0]));
  body.arguments.push_back(iteration);
  loop.operands.push_back(b.Int(0));
}

void EmitAsyncWhile(ModuleRewriter& rewriter, Builder& b, Instruction& loop,
                    ValueSet& awaited) {
  Function& function = b.function();
  const ValueIds read_inside =
      Captures(function, Region{.instructions = loop.regions[0].instructions,
                                .results = loop.regions[0].results});
  if (std::ranges::count(read_inside, loop.regions[0].arguments[0]) != 0)
    CarryTheIteration(b, loop);
  const Schedule schedule(function, loop);
  Region& serial = loop.regions[0];

  Region body = {.arguments = {function.AddValue(
                     function.type(serial.results[0]).AsPromise(), "go")}};
  std::vector<Channel> channels = {{.promise = body.arguments[0]}};
  // What stands before each instruction.
  std::vector<std::vector<Instruction>> before(schedule.order.size() + 1);
  std::vector<std::vector<Instruction>> sets_after_awaits(before.size());
  for (size_t i = 1; i < serial.arguments.size(); ++i)
    channels.push_back(Channel::Add(function, serial.arguments[i], body));
  const ValueSet is_carried(serial.arguments.begin(), serial.arguments.end());
  for (size_t i = 0; i < channels.size(); ++i) {
    (is_carried.contains(serial.results[i]) ? sets_after_awaits
                                            : before)[schedule.set_at[i]]
        .push_back(channels[i].Set(serial.results[i], loop));
  }
  for (size_t i = 1; i < channels.size(); ++i) {
    if (schedule.await_at[i] != Schedule::kNever) {
      before[schedule.await_at[i]].push_back(
          channels[i].Await(serial.arguments[i], loop));
    }
  }
  for (size_t at = 0; at < before.size(); ++at) {
    std::ranges::move(before[at], std::back_inserter(body.instructions));
    std::ranges::move(sets_after_awaits[at],
                      std::back_inserter(body.instructions));
    if (at < schedule.order.size())
      body.instructions.push_back(
          std::move(serial.instructions[schedule.order[at]]));
  }

  Instruction parallel = MakeParallelLoop(
      rewriter, function, Opcode::kAsyncWhile, loop, body, loop.operands);
  for (size_t i = 1; i < serial.arguments.size(); ++i) {
    parallel.results.push_back(
        function.AddValue(function.type(serial.arguments[i]).AsFuture()));
  }
  const ValueIds futures = parallel.results;
  b.Append(std::move(parallel));
  for (size_t i = 0; i < loop.results.size(); ++i) {
    b.Append(Channel{.future = futures[i]}.Await(loop.results[i], loop));
    awaited.insert(loop.results[i]);
  }
}

}  // namespace

void ToAsyncWhile(PassContext& context) {
  ModuleRewriter rewriter(context);
  CostModel costs(rewriter.symbols);
  rewriter.ForEachFunction([&](Function& function) {
    ValueSet awaited;
    const auto convert = [&](Instruction& loop, Builder& builder) {
      if (loop.opcode != Opcode::kWhile ||
          loop.attributes.Find(kLoopWithinStep) != nullptr)
        return false;
      std::string& reason = context.NotesOn(loop).reason;
      if (!MayRunInParallel(function, loop) || loop.results.empty()) {
        reason = loop.attributes.Get<int64_t>(kParallelIterations, 0) == 1
                     ? "its window is 1"
                 : loop.results.empty() ? "it has only effects"
                                        : "it uses futures of its own";
        return false;
      }
      const Overlap overlap =
          EstimateOverlap(function, loop, Schedule(function, loop), costs);
      const bool is_asked_for =
          context.ignore_costs ||
          loop.attributes.Find(kParallelIterations) != nullptr;
      const bool pays = overlap.nanos >= kLeastOverlapNanos &&
                        overlap.share >= kLeastOverlapShare;
      if (reason.empty() || pays) {
        reason = overlap.share >= kLeastOverlapShare && !pays
                     ? "an iteration is too short for overlap to pay"
                     : absl::StrCat(overlap.limit, " holds about ",
                                    static_cast<int>(100 * (1 - overlap.share)),
                                    "% of each iteration");
      }
      if (!pays && !is_asked_for) return false;
      EmitAsyncWhile(rewriter, builder, loop, awaited);
      return true;
    };
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kOuterFirst, convert);
    SinkAwaits(function, function.body, awaited);
  });
}

}  // namespace mlrt::internal
