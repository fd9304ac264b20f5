// Makes an `async_while` of a loop whose iterations can overlap.
// Its body is put in the order that body_schedule.h describes.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/passes/analysis.h"
#include "compiler/passes/body_schedule.h"
#include "compiler/passes/cost.h"
#include "compiler/passes/parallel_body.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// Overlap must save more than the hand-overs and the colder caches cost.
constexpr double kLeastOverlapNanos = 3000;
constexpr double kLeastOverlapShare = 0.15;

struct Overlap {
  double nanos = 0;  // That an iteration can share with the one before.
  double share = 0;
  std::string limit;  // What holds the rest.
};

Overlap EstimateOverlap(const Function& function, const Instruction& loop,
                        const BodySchedule& schedule, CostModel& costs) {
  const Region& body = loop.regions[0];
  std::vector<double> time = {0};
  for (int i : schedule.order)
    time.push_back(time.back() + costs.Of(function, body.instructions[i]));
  double longest = time[schedule.set_at[0]];
  std::string limit = "its condition";
  bool blames_list = false;
  for (size_t i = 1; i < body.arguments.size(); ++i) {
    if (schedule.await_at[i] == BodySchedule::kNever) continue;
    const double span = time[schedule.set_at[i]] - time[schedule.await_at[i]];
    // A list of outputs goes through an inner loop with what is really carried.
    if (span < longest || (span == longest && !blames_list)) continue;
    blames_list = function.type(body.arguments[i]).is_list();
    longest = span;
    const ValueInfo& value = function.values[body.arguments[i]];
    limit = value.name.empty()
                ? absl::StrCat("a carried ", value.type)
                : absl::StrCat("the carried value '", value.name, "'");
  }
  return {time.back() - longest, 1 - longest / std::max(time.back(), 1.0),
          limit};
}

bool ReadsIteration(const Region& body) {
  const auto is_in = [&](const ValueIds& ids) {
    return std::ranges::count(ids, body.arguments[0]) != 0;
  };
  bool is_read = is_in(body.results);
  Walk(body, [&](const Instruction& instruction) {
    is_read |= is_in(instruction.operands);
    for (const Region& region : instruction.regions)
      is_read |= is_in(region.results);
  });
  return is_read;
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
  if (ReadsIteration(loop.regions[0])) CarryTheIteration(b, loop);
  const BodySchedule schedule = ScheduleBody(function, loop);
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
    if (schedule.await_at[i] != BodySchedule::kNever) {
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
          EstimateOverlap(function, loop, ScheduleBody(function, loop), costs);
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
