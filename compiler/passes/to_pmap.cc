// Makes a `pmap` of a counted loop that carries nothing but the lists of its
// outputs.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/passes/analysis.h"
#include "compiler/passes/cost.h"
#include "compiler/passes/parallel_body.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// A whole loop that is known to take less would never get a second thread.
constexpr double kShortestMapNanos = 10'000;

Instruction MakePmap(ModuleRewriter& rewriter, Function& function,
                     Instruction& loop, ValueId count,
                     const std::vector<const Instruction*>& sinks) {
  Region& serial = loop.regions[0];
  Region body;
  absl::flat_hash_map<const Instruction*, std::pair<size_t, Channel>> flow_of;
  for (size_t i = 1; i < sinks.size(); ++i) {
    flow_of[sinks[i]] = {i, Channel::Add(function, serial.arguments[i], body)};
  }
  body.arguments.push_back(function.AddValue(Type::Scalar(DType::kI64)));
  body.arguments.push_back(serial.arguments[0]);
  for (Instruction& instruction : serial.instructions) {
    const auto flow = flow_of.find(&instruction);
    if (flow == flow_of.end()) {
      body.instructions.push_back(std::move(instruction));
      continue;
    }
    const auto& [position, channel] = flow->second;
    body.instructions.push_back(
        channel.Await(serial.arguments[position], loop));
    body.instructions.push_back(std::move(instruction));
    body.instructions.push_back(channel.Set(serial.results[position], loop));
  }
  ValueIds operands = loop.operands;
  operands[0] = count;
  Instruction pmap = MakeParallelLoop(rewriter, function, Opcode::kPmap, loop,
                                      body, std::move(operands));
  pmap.results = loop.results;
  return pmap;
}

}  // namespace

void ToPmap(PassContext& context) {
  ModuleRewriter rewriter(context);
  CostModel costs(rewriter.symbols);
  // Inner loops go first: once outlined, a body no longer shows how counts were
  // made.
  rewriter.ForEachFunction([&](Function& function) {
    const Definitions definitions(function);
    const auto convert = [&](Instruction& loop, Builder& builder) {
      const std::optional<ValueId> count =
          TripCount(function, definitions, loop);
      if (!count || loop.results.empty() || !MayRunInParallel(function, loop))
        return false;
      const std::vector<const Instruction*> sinks = FindSinks(function, loop);
      if (std::ranges::count(sinks, nullptr) > 1) return false;
      if (!context.ignore_costs && ConstantInt(function, *count) &&
          loop.attributes.Find(kParallelIterations) == nullptr &&
          costs.Of(function, loop) < kShortestMapNanos) {
        context.NotesOn(loop).reason =
            "the whole loop is too short to share between threads";
        return false;
      }
      const double body_cost = costs.Of(function, loop.regions[0]);
      Instruction pmap = MakePmap(rewriter, function, loop, *count, sinks);
      costs.Record(pmap.target, body_cost);
      builder.Append(std::move(pmap));
      return true;
    };
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst, convert);
  });
}

}  // namespace mlrt::internal
