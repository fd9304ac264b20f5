#include "compiler/tensorflow/boxes.h"

#include <iterator>

#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/lists.h"

namespace mlrt::internal::tensorflow {
namespace {

Item Box(Expr start, Expr length) {
  return {.kind = Item::Kind::kBox, .value = Vector({start, length})};
}

Item& Heap(const Node& node, DType dtype) {
  auto& dtypes = node.importer().discoveries().boxed_types;
  const auto [found, is_new] = dtypes.insert(dtype);
  Items& resources = node.importer().flow().resources();
  if (!is_new && node.importer().builder().status().ok()) {
    return resources[GraphImporter::kAssertions + 1 +
                     std::distance(dtypes.begin(), found)];
  }
  // An import that has made a discovery is repeated.
  node.Fail("there is no heap for its element type");
  return resources.emplace_back(NewList(node, dtype, {}));
}

}  // namespace

void AddHeaps(GraphImporter& importer) {
  Builder& builder = importer.builder();
  for (DType dtype : importer.discoveries().boxed_types) {
    importer.flow().resources().push_back(
        Item::List({builder, builder.Op("list_new", {}, {{"dtype", dtype}})},
                   {builder, builder.Int(-1)}));
  }
}

Item EmptyBox(const Node& node) { return Box(node.Int64(0), node.Int64(0)); }

Item BoxElement(const Node& node, const Item& element) {
  Item& heap = Heap(node, element.value.dtype());
  const Item box = Box(Length(heap), node.Int64(1));
  heap = Push(heap, element.value);
  return box;
}

Item BoxList(Node& node, const Item& list) {
  if (list.kind == Item::Kind::kBox) return list;
  if (list.kind != Item::Kind::kList) {
    node.Refuse("a variant that is neither a list nor an optional");
    return EmptyBox(node);
  }
  Item& heap = Heap(node, list.value.dtype());
  const Item box = Box(Length(heap), Length(list));
  heap = ForEach(Length(list), heap, [&](const Item& all, Expr i) {
    return Push(all, Get(node, list, i));
  });
  return box;
}

Item PopFromBox(const Node& node, Item& box, std::optional<DType> dtype,
                const Shape& shape) {
  const Expr start = Gather(box.value, node.Int64(0));
  const Expr length = Gather(box.value, node.Int64(1));
  const Expr last = Require(length, Op("greater", {length, 0}),
                            "the list or the optional is empty") -
                    1;
  const Expr element =
      Get(node, Heap(node, dtype.value_or(DType::kI64)), start + last);
  box = Box(start, last);
  if (dtype) return Item::Tensor(WithShape(element, shape));
  return box.With(WithShape(element, {2}));
}

}  // namespace mlrt::internal::tensorflow
