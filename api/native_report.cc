#include "api/native_report.h"

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/link/code.h"
#include "runtime/native/lowering.h"
#include "runtime/native/regions.h"

namespace mlrt::internal {
namespace {

void Note(const absl::Status& obstacle, LoopReport& report) {
  report.is_native |= obstacle.ok();
  if (report.native_obstacle.empty())
    report.native_obstacle = obstacle.message();
}

// Of the ops that compute a block's rows.
void NoteBatchedOps(const Function& function, const Region& body,
                    int64_t block_size, LoopReport& report) {
  for (const Instruction& op : body.instructions) {
    if (op.opcode != Opcode::kOp || op.IsOp("range") || op.IsOp("slice") ||
        op.op->batching == Batching::kReshape || op.IsOp("unsqueeze"))
      continue;
    const Type& type = function.type(op.results[0]);
    if (!type.is_tensor() || type.shape.rank() < 1 ||
        type.shape[0] != kUnknownDim ||
        !function.type(op.operands[0]).is_tensor())
      continue;
    Note(op.op->takes_body
             ? native::Explain(function, op, block_size)
             : native::Blame(op,
                             Unsupported("its kernel takes a block at once")),
         report);
  }
}

}  // namespace

void ReportNativeCode(const Module& module, std::vector<LoopReport>& reports) {
  std::map<std::string_view, LoopReport*> by_name;
  for (LoopReport& report : reports) by_name[report.name] = &report;
  const auto for_each_loop = [&](const auto& visit) {
    for (const Function& function : module.functions) {
      Walk(function.body, [&](const Instruction& loop) {
        if (loop.opcode != Opcode::kWhile && !IsParallelLoop(loop.opcode))
          return;
        if (const auto found = by_name.find(LoopNameOf(loop));
            found != by_name.end())
          visit(function, loop, LoopLabel::Of(loop).step, *found->second);
      });
    }
  };
  for_each_loop([&](const Function& function, const Instruction& loop,
                    int64_t step, LoopReport& report) {
    if (loop.opcode == Opcode::kWhile && step == 1)
      Note(native::Explain(function, loop), report);
  });
  const SymbolTable symbols(module);
  for_each_loop([&](const Function& function, const Instruction& loop,
                    int64_t step, LoopReport& report) {
    if (step == 1 || !report.carried.empty()) return;
    if (loop.opcode == Opcode::kWhile)
      return NoteBatchedOps(function, loop.regions[0], step, report);
    const Function& body = module.functions[symbols.FunctionIndex(loop.target)];
    NoteBatchedOps(body, body.body, step, report);
  });
  for (LoopReport& report : reports) {
    if (!report.is_native && report.native_obstacle.empty())
      report.native_obstacle =
          "only the fused ops and serial loops in it can be";
  }
}

}  // namespace mlrt::internal
