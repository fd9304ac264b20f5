#include "compiler/passes/parallel_body.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

namespace mlrt::internal {

bool MayRunInParallel(const Function& function, const Instruction& loop) {
  if (loop.opcode != Opcode::kWhile ||
      loop.attributes.Get<int64_t>(kLoopWithinStep, 0) != 0 ||
      loop.attributes.Get<int64_t>(kParallelIterations, 0) == 1) {
    return false;
  }
  // Code that uses futures itself may count on the order of its own waits.
  // An `async` on plain values, as `streams` makes, cannot.
  const auto passes_futures = [&](const Instruction& instruction) {
    return !std::ranges::all_of(instruction.operands, [&](ValueId id) {
      return function.type(id).is_direct();
    });
  };
  bool uses_futures = passes_futures(loop);
  Walk(loop.regions[0], [&](const Instruction& instruction) {
    uses_futures |=
        instruction.opcode == Opcode::kPromise ||
        instruction.opcode == Opcode::kAsyncWhile ||
        (instruction.opcode == Opcode::kAsync && passes_futures(instruction));
  });
  return !uses_futures;
}

Channel Channel::Add(Function& function, ValueId carried, Region& body) {
  const Type type = function.type(carried);
  const std::string name = function.values[carried].name;
  const Channel channel = {
      function.AddValue(type.AsFuture(), name.empty() ? "" : name + ".future"),
      function.AddValue(type.AsPromise(),
                        name.empty() ? "" : name + ".promise")};
  body.arguments.insert(body.arguments.end(),
                        {channel.future, channel.promise});
  return channel;
}

Instruction MakeParallelLoop(ModuleRewriter& rewriter, const Function& function,
                             Opcode opcode, const Instruction& loop,
                             const Region& body, ValueIds operands) {
  const ModuleRewriter::Outlined outlined = rewriter.AddFunction(
      function, body, opcode == Opcode::kPmap ? "item" : "step");
  operands.insert(operands.end(), outlined.captures.begin(),
                  outlined.captures.end());
  Instruction parallel = {.opcode = opcode,
                          .target = outlined.name,
                          .operands = std::move(operands),
                          .attributes = loop.attributes,
                          .location = loop.location};
  parallel.attributes.Erase(kLoopWithinStep);
  parallel.attributes.Set(kInvariantSize, std::ssize(outlined.captures));
  return parallel;
}

}  // namespace mlrt::internal
