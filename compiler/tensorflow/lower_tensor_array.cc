// The TensorArrays and stacks of V1, which are resources. Each holds a list.
// Their `flow` values only order the ops, which the schedule has done.

#include <string>

#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/lists.h"

namespace mlrt::internal::tensorflow {
namespace {

Item Handle(int resource) {
  return {.kind = Item::Kind::kResource, .index = resource};
}

Item AddResource(Node& node, const Item& list, GraphImporter::Array array) {
  Items& resources = node.importer().flow().resources();
  const int index = static_cast<int>(resources.size());
  resources.push_back(list);
  node.importer().array(index) = std::move(array);
  return Handle(index);
}

// The array that input 0 is the handle of.
class Resource {
 public:
  explicit Resource(Node& node) : node_(node), index_(node.item(0).index) {
    if (node.item(0).kind == Item::Kind::kResource) return;
    node.Fail("input 0 is not the handle of a TensorArray or a stack");
    index_ = AddResource(node, NewList(node, DType::kF32, {}), {}).index;
  }

  int index() const { return index_; }
  Item& list() const { return node_.importer().flow().resources()[index_]; }
  GraphImporter::Array& array() const { return node_.importer().array(index_); }

  Item Write(const Item& to, Expr index, Expr element) const {
    if (array().is_gradient)
      element =
          Get(node_, Item::List(to.value, ShapeOf(element)), index) + element;
    return Set(to, index, element, array().grows);
  }

 private:
  Node& node_;
  int index_;
};

// Its gradients follow it, as they must outlive the loop that asks for them.
void LowerTensorArray(Node& node) {
  const Item list =
      Resize(NewList(node, node.ElementType("dtype"),
                     ElementShape(node, node.ShapeAttribute("element_shape"))),
             node.input(0));
  const std::string& path = node.importer().path();
  const Item handle = AddResource(node, list,
                                  {.path = path,
                                   .grows = node.Flag("dynamic_size"),
                                   .unwritten = list.value});
  const auto& gradients = node.importer().discoveries().gradient_arrays;
  for (auto it = gradients.lower_bound({path, ""});
       it != gradients.end() && it->first == path; ++it)
    AddResource(node, list, {.is_gradient = true});
  node.ReturnItems({handle, Item::Tensor(node.Constant(Value::Of(0.0F)))});
}

void LowerGradient(Node& node) {
  const Resource forward(node);
  if (forward.array().is_gradient)
    return node.Refuse("the gradient of the gradient of a TensorArray");
  if (!forward.array().unwritten) return node.Fail("a stack has no gradient");
  auto& arrays = node.importer().discoveries().gradient_arrays;
  const auto found =
      arrays.emplace(forward.array().path, node.String("source")).first;
  int index = forward.index() + 1 +
              static_cast<int>(
                  std::distance(arrays.lower_bound({found->first, ""}), found));
  Items& resources = node.importer().flow().resources();
  // An import that has just made the discovery is repeated. It goes on with a
  // stand-in, to make all the others too.
  if (index >= std::ssize(resources) ||
      !node.importer().array(index).is_gradient)
    index =
        AddResource(node, Item(forward.list()), {.is_gradient = true}).index;
  if (forward.array().grows)
    resources[index] = Resize(resources[index], Length(forward.list()));
  node.ReturnItems({Handle(index), node.item(1)});
}

void LowerRead(Node& node) {
  node.Return(Get(node, Resource(node).list(), node.input(1)));
}

void LowerWrite(Node& node) {
  const Resource resource(node);
  resource.list() =
      resource.Write(resource.list(), node.input(1), node.input(2));
  node.Return(node.input(3));
}

void LowerScatter(Node& node) {
  const Resource resource(node);
  Item& list = resource.list();
  const Expr rows = node.input(2);
  const Expr unwritten = resource.array().unwritten;
  if (unwritten && unwritten.id() == list.value.id() &&
      rows.dtype() == unwritten.dtype() &&
      node.importer().integers().IsIota(node.input(1))) {
    const Expr size = Op("max", {Length(list), Dim(rows, 0)});
    list = Resize(Unstack(node, rows, list.element_shape), size);
    list.rows = rows;
  } else {
    list = ScatterElements(list, node.input(1), rows,
                           [&](const Item& to, Expr index, Expr row) {
                             return resource.Write(to, index, row);
                           });
  }
  node.Return(node.input(3));
}

void LowerGather(Node& node) {
  node.Return(
      GatherElements(node, Resource(node).list(), node.input(1),
                     ElementShape(node, node.ShapeAttribute("element_shape"))));
}

void LowerConcat(Node& node) {
  node.Return(ConcatElements(node, Resource(node).list()));
}

void LowerSize(Node& node) {
  node.Return(Cast(Length(Resource(node).list()), DType::kI32));
}

void LowerClose(Node& /*node*/) {}

void LowerStack(Node& node) {
  node.ReturnItems({AddResource(
      node, NewList(node, node.ElementType("elem_type"), {}), {})});
}

void LowerPush(Node& node) {
  Item& list = Resource(node).list();
  list = Push(list, node.input(1));
  node.Return(node.input(1));
}

void LowerPop(Node& node) { node.Return(Pop(node, Resource(node).list())); }

constexpr Lowering kLowerings[] = {
    {"StackCloseV2", LowerClose},
    {"StackPopV2", LowerPop},
    {"StackPushV2", LowerPush},
    {"StackV2", LowerStack},
    {"TensorArrayCloseV3", LowerClose},
    {"TensorArrayConcatV3", LowerConcat, "", "value lengths"},
    {"TensorArrayGatherV3", LowerGather},
    {"TensorArrayGradV3", LowerGradient, "", "grad_handle flow_out"},
    {"TensorArrayReadV3", LowerRead},
    {"TensorArrayScatterV3", LowerScatter},
    {"TensorArraySizeV3", LowerSize},
    {"TensorArrayV3", LowerTensorArray, "", "handle flow"},
    {"TensorArrayWriteV3", LowerWrite},
};

}  // namespace

Lowerings TensorArrayLowerings() { return kLowerings; }

}  // namespace mlrt::internal::tensorflow
