// Resource variables, and the reference variables of V1.

#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/node.h"
#include "compiler/tensorflow/slicing.h"

namespace mlrt::internal::tensorflow {
namespace {

void LowerVariable(Node& node) {
  node.ElementType("dtype");
  if (node.refusal()) return;
  // The first version of the op could not tell a scalar from an unknown shape.
  const Shape declared = node.op() == "Variable" ? Shape::Unranked()
                                                 : node.ShapeAttribute("shape");
  const absl::StatusOr<int> index =
      node.importer().FindVariable(node.def(), declared);
  if (!node.Check(index.status())) return;
  node.ReturnItems(
      {{.kind = node.op() == "VarHandleOp" ? Item::Kind::kVariable
                                           : Item::Kind::kReference,
        .index = *index}});
}

bool TakesVariable(Node& node) {
  const Item::Kind kind = node.item(0).kind;
  if (kind == Item::Kind::kVariable || kind == Item::Kind::kReference)
    return true;
  node.Refuse(absl::StrCat(node.op(), " of something other than a variable"));
  return false;
}

Expr Read(Node& node) {
  return TakesVariable(node) ? node.importer().Read(node.item(0).index)
                             : node.importer().Placeholder();
}

void Assign(Node& node, Expr value) {
  if (!TakesVariable(node)) return;
  node.importer().Assign(node.item(0).index, value);
  node.ReturnItems({node.item(0)});
}

void LowerRead(Node& node) { node.Return(Read(node)); }

void LowerIsInitialized(Node& node) {
  if (TakesVariable(node))
    node.Return(node.importer().HasValue(node.item(0).index));
}

void LowerVariableShape(Node& node) {
  node.Return(
      Cast(ShapeOf(Read(node)), node.ElementType("out_type", DType::kI32)));
}

void LowerResourceGather(Node& node) {
  const int64_t batch_dims = node.Int("batch_dims", 0);
  GatherAlong(node, Read(node), node.input(1), batch_dims, batch_dims);
}

void LowerResourceGatherNd(Node& node) {
  node.Return(GatherTuples(Read(node), node.input(1)));
}

void LowerAssign(Node& node) {
  if (!TakesVariable(node)) return;
  Expr value = node.input(1);
  if (node.Flag("validate_shape", node.op() == "Assign"))
    value = node.importer().WithShapeOfVariable(value, node.item(0).index);
  Assign(node, value);
}

void LowerUpdate(Node& node) {
  const Expr old = Read(node);
  const DType wide = IsHalf(old.dtype()) ? DType::kF32 : old.dtype();
  const Expr change = WithShapeOf(node.input(1), old);
  Assign(node, Cast(Op(node.target(), {Cast(old, wide), Cast(change, wide)}),
                    old.dtype()));
}

void LowerScatterNd(Node& node) {
  Assign(node,
         Scatter(Read(node), node.input(1), node.input(2), node.target()));
}

// The updates may be one scalar.
void LowerScatterRows(Node& node) {
  const Expr old = Read(node);
  const Expr indices = node.input(1);
  const Expr shape =
      Concat({ShapeOf(indices), Slice(ShapeOf(old), 0, 1, kToTheEnd)}, 0);
  const Expr given = node.input(2);
  const Expr updates = Choose(
      SameSize(Rank(given), node.Int64(0)),
      [&] { return Op("expand", {given, shape}); }, [&] { return given; });
  Assign(node, Scatter(old, Unsqueeze(indices, -1), updates, node.target()));
}

void LowerSliceAssign(Node& node) {
  Assign(node, UpdateStridedSlice(node, Read(node), node.input(4)));
}

constexpr Lowering kReads[] = {
    {"IsVariableInitialized", LowerIsInitialized, kTakesUnsetVariable},
    {"ReadVariableOp", LowerRead},
    {"ResourceGather", LowerResourceGather},
    {"ResourceGatherNd", LowerResourceGatherNd},
    {"VarHandleOp", LowerVariable},
    {"VarIsInitializedOp", LowerIsInitialized, kTakesUnsetVariable},
    {"Variable", LowerVariable},
    {"VariableShape", LowerVariableShape},
    {"VariableV2", LowerVariable},
};

constexpr Lowering kWrites[] = {
    {"Assign", LowerAssign, kTakesUnsetVariable},
    {"AssignAdd", LowerUpdate, "add"},
    {"AssignAddVariableOp", LowerUpdate, "add"},
    {"AssignSub", LowerUpdate, "sub"},
    {"AssignSubVariableOp", LowerUpdate, "sub"},
    {"AssignVariableOp", LowerAssign, kTakesUnsetVariable},
    {"ResourceScatterAdd", LowerScatterRows, "add"},
    {"ResourceScatterNdAdd", LowerScatterNd, "add"},
    {"ResourceScatterNdUpdate", LowerScatterNd, "none"},
    {"ResourceScatterSub", LowerScatterRows, "sub"},
    {"ResourceScatterUpdate", LowerScatterRows, "none"},
    {"ResourceStridedSliceAssign", LowerSliceAssign},
    {"ScatterAdd", LowerScatterRows, "add"},
    {"ScatterSub", LowerScatterRows, "sub"},
    {"ScatterUpdate", LowerScatterRows, "none"},
};

}  // namespace

Lowerings VariableReadLowerings() { return kReads; }
Lowerings VariableWriteLowerings() { return kWrites; }

}  // namespace mlrt::internal::tensorflow
