// The part of GraphImporter that finds, reads and assigns variables.

#include <algorithm>
#include <utility>

#include "compiler/tensorflow/checks.h"
#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/protos.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "compiler/tensorflow/variables.h"
#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {
namespace {

// What a variable holds until it has a value: the fewest zeros that fit.
StoredTensor StandIn(DType dtype, const Shape& declared) {
  Shape shape;
  for (int64_t dim : declared) shape.push_back(std::max<int64_t>(dim, 0));
  return {shape, shape.num_elements() > 1 || shape.is_scalar()
                     ? Value::Zero(dtype)
                     : *Value::CopyOf(dtype, shape, Value::Zero(dtype).data(),
                                      nullptr)};
}

}  // namespace

absl::StatusOr<int> GraphImporter::FindVariable(const NodeDef& node,
                                                const Shape& declared) {
  const std::string name = VariableName(node);
  if (const auto found = variable_indices_.find(name);
      found != variable_indices_.end())
    return found->second;
  absl::StatusOr<Value> initial = context_.initial_value(name);
  if (absl::IsUnimplemented(initial.status())) return initial.status();
  MLRT_RETURN_IF_ERROR(WithContext(initial.status(), "variable '", name, "'"));
  MLRT_ASSIGN_OR_RETURN(const DType dtype,
                        ToDType(AttrOf(node, "dtype").type()));
  // TensorFlow takes a reference variable of no elements to have its value.
  if (initial->is_none() && node.op() != "VarHandleOp" &&
      declared.num_elements() == 0)
    *initial = StandIn(dtype, declared).given;
  const bool is_assigned = discoveries_.assigned_variables.contains(name);
  Variable variable = {.name = name,
                       .type = Type::TensorOf(dtype, declared),
                       .starts_unset = initial->is_none()};
  if (!variable.starts_unset) {
    if (initial->dtype() != dtype)
      return Invalid("variable '", name, "' is ", dtype,
                     ", but its saved value is ", initial->dtype());
    variable.type.shape = Shape::Join(declared, initial->shape());
  } else if (is_assigned) {
    const StoredTensor zeros = StandIn(dtype, declared);
    unset_bytes_ += zeros.repeated_bytes();
    if (unset_bytes_ > kMostInitialBytes) {
      return Invalid(
          "the variables without a value are larger than the limit of ",
          kMostInitialBytes >> 20, " MiB");
    }
    MLRT_ASSIGN_OR_RETURN(*initial, zeros.InFull());
    module_.variables.push_back(
        {HasValueFlag(name), Type::Scalar(DType::kBool), Value::Of(false)});
  }
  if (is_assigned) {
    module_.variables.push_back({name, variable.type, *initial});
  } else if (variable.starts_unset) {
    variable.refusal = Refused(std::string(context_.why_no_value));
  } else {
    variable.constant = {builder_, function_.AddConstant(*initial, name)};
  }
  variables_.push_back(std::move(variable));
  return variable_indices_[name] = static_cast<int>(variables_.size()) - 1;
}

Expr GraphImporter::ReadNamed(std::string name) {
  return {
      builder_,
      builder_.Add({.opcode = Opcode::kRead, .target = std::move(name)}, 1)[0]};
}

Expr GraphImporter::Read(int variable) {
  const Variable& from = variables_[variable];
  if (from.constant) return from.constant;
  return Require(
      ReadNamed(from.name), HasValue(variable),
      absl::StrCat("variable '", Abridged(from.name), "' is uninitialized"));
}

Expr GraphImporter::HasValue(int variable) {
  const Variable& of = variables_[variable];
  if (of.starts_unset && !of.refusal) return ReadNamed(HasValueFlag(of.name));
  return {builder_, builder_.Bool(!of.starts_unset)};
}

Expr GraphImporter::WithShapeOfVariable(Expr x, int variable) {
  const Variable& of = variables_[variable];
  if (of.refusal || of.type.shape.is_static())
    return WithShape(x, of.type.shape);
  return Choose(
      HasValue(variable), [&] { return WithShapeOf(x, Read(variable)); },
      [&] { return x; });
}

void GraphImporter::Assign(int variable, Expr value) {
  const Variable& to = variables_[variable];
  discoveries_.assigned_variables.insert(to.name);
  if (to.constant || to.refusal) return;
  const auto assign = [&](std::string name, ValueId id) {
    builder_.Add({.opcode = Opcode::kAssign,
                  .target = std::move(name),
                  .operands = {id}},
                 0);
  };
  assign(to.name, WithShape(value, to.type.shape).id());
  if (to.starts_unset) assign(HasValueFlag(to.name), builder_.Bool(true));
}

Item GraphImporter::Readable(const Item& item) const {
  return item.kind == Item::Kind::kVariable ||
                 item.kind == Item::Kind::kReference
             ? variables_[item.index].refusal.value_or(item)
             : item;
}

// An assignment of another size gives the variable new memory, and leaves the
// old to the aliases. So where that can happen, they keep the value too.
Item GraphImporter::Alias(const Item& item) {
  if (item.kind != Item::Kind::kReference || item.value) return item;
  const Variable& of = variables_[item.index];
  if (of.constant || of.refusal || of.type.shape.is_static()) return item;
  return {.kind = item.kind, .value = Read(item.index), .index = item.index};
}

Item GraphImporter::Dereference(const Item& item) {
  if (item.kind != Item::Kind::kReference) return item;
  if (const Item readable = Readable(item); readable.is_refused())
    return readable;
  const Expr now = Read(item.index);
  if (!item.value) return Item::Tensor(now);
  return Item::Tensor(Choose(
      SameSize(Size(now), Size(item.value)),
      [&] {
        return WithShape(Reshape(now, ShapeOf(item.value)), now.type().shape);
      },
      [&] { return item.value; }));
}

}  // namespace mlrt::internal::tensorflow
