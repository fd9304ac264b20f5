#include "compiler/onnx/loops.h"

#include <utility>

namespace mlrt::internal::onnx {
namespace {

bool AlwaysHolds(Expr condition) {
  return !condition || condition.is_constant_bool(true);
}

Expr Both(Node& node, Expr a, Expr b) {
  if (AlwaysHolds(a)) return b ? b : node.Constant(Value::Of(true));
  return b ? Op("and", {a, b}) : a;
}

}  // namespace

// Builder::For() cannot serve, as the element types of the lists are known
// only once the body is built.
LoopResults EmitLoop(
    Node& node, const LoopHeader& header,
    absl::FunctionRef<LoopResults(Expr iteration, const Exprs& carried)> body) {
  Builder& builder = node.builder();
  const auto new_argument = [&](const Type& type) {
    return Expr(builder, builder.function().AddValue(type));
  };
  const Expr iteration = new_argument(Type::Scalar(DType::kI64));
  Exprs carried;
  for (const Expr& value : header.carried) {
    carried.push_back(new_argument(value.type().Widest()));
  }

  Exprs lists;
  Region region = builder.MakeRegion({}, [&] {
    node.iterations().push_back(iteration);
    LoopResults step = body(iteration, carried);
    node.iterations().pop_back();
    Exprs results = std::move(step.carried);
    for (const Expr& element : step.collected) {
      lists.push_back(new_argument(Type::ListOf(element.dtype())));
      results.push_back(Op("list_push", {lists.back(), element}));
    }
    const Expr has_more =
        header.count ? Op("less", {iteration + 1, header.count}) : Expr();
    results.insert(results.begin(), Both(node, step.condition, has_more));
    return IdsOf(results);
  });

  const Expr has_any = header.count ? Op("less", {0, header.count}) : Expr();
  Instruction loop = {.opcode = Opcode::kWhile,
                      .operands = IdsOf(header.carried),
                      .attributes = {{std::string(kLoopName), node.name()}}};
  loop.operands.insert(loop.operands.begin(),
                       Both(node, header.condition, has_any).id());
  region.arguments = IdsOf(carried);
  region.arguments.insert(region.arguments.begin(), iteration.id());
  const ValueIds size_hint =
      header.count_is_exact ? IdsOf({header.count}) : ValueIds();
  for (const Expr& list : lists) {
    loop.operands.push_back(
        builder.Op("list_new", size_hint, {{"dtype", list.dtype()}}));
    region.arguments.push_back(list.id());
  }
  loop.regions.push_back(std::move(region));
  const Exprs results = ExprsOf(
      builder, builder.Add(std::move(loop), carried.size() + lists.size()));
  const auto first_list = results.begin() + std::ssize(carried);
  return {.carried = Exprs(results.begin(), first_list),
          .collected = Exprs(first_list, results.end())};
}

LoopResults EmitScan(
    Node& node, const Exprs& carried, const Exprs& sequences,
    absl::FunctionRef<LoopResults(const Exprs& carried, const Exprs& rows)>
        body) {
  const Expr length = Dim(sequences[0], 0);
  Expr count = length;
  for (size_t i = 1; i < sequences.size(); ++i) {
    count = Require(count, SameSize(length, Dim(sequences[i], 0)),
                    "the scanned inputs differ in length");
  }
  return EmitLoop(node,
                  {.count = count, .count_is_exact = true, .carried = carried},
                  [&](Expr iteration, const Exprs& current) {
                    Exprs rows;
                    for (const Expr& sequence : sequences) {
                      rows.push_back(Gather(sequence, iteration));
                    }
                    return body(current, rows);
                  });
}

}  // namespace mlrt::internal::onnx
