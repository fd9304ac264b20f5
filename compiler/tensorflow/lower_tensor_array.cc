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
    element = Fitting(node_, to, element);
    if (array().read_marks) {
      const Item marks = Resize(
          Marks(), Op("max", {Length(to), Cast(index, DType::kI64) + 1}));
      element = Require(element, Op("not", {IsSet(marks, index)}),
                        "the element has already been read");
    }
    if (!array().forward)
      return Set(to, index, element, {.grows = array().grows, .once = true});
    const Expr old = Get(node_, Item::List(to.value, ShapeOf(element)), index);
    return Set(to, index, Add(old, element), {});
  }

  void NoteWrite() const {
    if (!array().forward)
      node_.importer().array_reads().NoteWrite(array().path);
  }

  // `value`, which is what the node read at `indices`, in a run that fails if
  // it may not read one of them again.
  Expr NoteRead(Expr value, Expr indices) const {
    if (array().forward) return value;
    GraphImporter& importer = node_.importer();
    ArrayReads& reads = importer.array_reads();
    const size_t depth =
        importer.flow().iterations().size() - array().loop_depth;
    const bool is_one = node_.op() == "TensorArrayReadV3";
    if (!array().reads_once) {
      reads.NoteHarmlessRead(array().path);
    } else if (depth == 0 && (is_one || node_.op() == "TensorArrayConcatV3" ||
                              importer.integers().IsIota(indices))) {
      reads.NoteRead(array().path, importer.path(), {is_one});
    } else if (depth == 1 && is_one) {
      reads.NoteRead(array().path, importer.path(), {is_one, indices.id()});
    } else {
      reads.NoteRepeatedRead(array().path);
    }
    if (!array().read_marks) return value;
    const Expr all = Reshape(indices, Ints{-1});
    Marks() = ForEach(
        Size(all), Resize(Marks(), Length(list())),
        [&](const Item& marks, Expr i) {
          Expr index = Gather(all, i);
          if (array().reads_once) {
            index = Require(index, Op("not", {IsSet(marks, index)}),
                            "the element was cleared when it was first read "
                            "(see clear_after_read)");
          }
          return Set(marks, index, node_.Constant(Value::Of(true)), {});
        });
    // Otherwise the marks would be unused work, which may be dropped.
    return Require(value, Op("equal", {Length(Marks()), Length(list())}),
                   "an index is out of range");
  }

  // Otherwise an element that was not written cannot be read.
  bool KnowsElementShape() const {
    return array().has_one_shape ||
           node_.KnownShape(list().element_shape).is_static();
  }

  // In a gradient, an element that was not written is zeros like the one that
  // it is the gradient of.
  Expr Read(Expr index) const {
    if (array().forward &&
        !node_.KnownShape(list().element_shape).is_static()) {
      const Item& forward =
          node_.importer().flow().resources()[*array().forward];
      return Choose(
          IsSet(list(), index), [&] { return Get(node_, list(), index); },
          [&] { return ZerosLike(Get(node_, forward, index)); });
    }
    if (KnowsElementShape() || list().rows) return Get(node_, list(), index);
    return Op("list_get", {list().value, ToScalar(index)},
              {{"negative", int64_t{0}}});
  }

  // Whether the ops on whole lists give unwritten elements what Read() does.
  bool ReadsAsList() const {
    return KnowsElementShape() &&
           (!array().forward ||
            node_.KnownShape(list().element_shape).is_static());
  }

  // A list of what Read() gives at each of `indices`.
  Item ReadAll(Expr indices) const {
    return ForEach(Size(indices),
                   NewList(node_, list().value.dtype(), list().element_shape),
                   [&](const Item& picked, Expr i) {
                     return Push(picked, Read(Gather(indices, i)));
                   });
  }

 private:
  Item& Marks() const {
    return node_.importer().flow().resources()[*array().read_marks];
  }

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
  node.importer().array_reads().NoteNew(path);
  std::optional<int> marks;
  if (node.importer().discoveries().remembering_arrays.contains(path))
    marks = AddResource(node, NewList(node, DType::kBool, {}), {}).index;
  const Item handle =
      AddResource(node, list,
                  {.path = path,
                   .grows = node.Flag("dynamic_size"),
                   .reads_once = node.Flag("clear_after_read", true),
                   .loop_depth = node.importer().flow().iterations().size(),
                   .read_marks = marks,
                   .has_one_shape = node.Flag("identical_element_shapes"),
                   .unwritten = list.value});
  const auto& gradients = node.importer().discoveries().gradient_arrays;
  for (auto it = gradients.lower_bound({path, ""});
       it != gradients.end() && it->first == path; ++it)
    AddResource(node, list, {.forward = handle.index});
  node.ReturnItems({handle, Item::Tensor(node.Constant(Value::Of(0.0F)))});
}

void LowerGradient(Node& node) {
  const Resource forward(node);
  if (forward.array().forward)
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
  if (index >= std::ssize(resources) || !node.importer().array(index).forward)
    index =
        AddResource(node, Item(forward.list()), {.forward = forward.index()})
            .index;
  if (forward.array().grows)
    resources[index] = Resize(resources[index], Length(forward.list()));
  node.ReturnItems({Handle(index), node.item(1)});
}

void LowerRead(Node& node) {
  const Resource resource(node);
  node.Return(resource.NoteRead(resource.Read(node.input(1)), node.input(1)));
}

void LowerWrite(Node& node) {
  const Resource resource(node);
  resource.NoteWrite();
  resource.list() =
      resource.Write(resource.list(), node.input(1), node.input(2));
  node.Return(node.input(3));
}

// An array that was unwritten, with `rows` as its first elements. Reads go
// straight to the rows, so that loops can batch them.
Item Unstacked(Node& node, const Resource& resource, Expr rows) {
  const Item& list = resource.list();
  rows = FittingRows(node, list.element_shape, rows);
  const Expr count = Dim(rows, 0);
  rows = Require(rows, SameSize(Size(node.input(1)), count),
                 "there must be one index for each row");
  if (!resource.array().grows) {
    rows = Require(rows, Op("less_equal", {count, Length(list)}),
                   "an index is out of range for the TensorArray");
  }
  const Expr size = Op("max", {Length(list), count});
  Item filled = Resize(Unstack(node, rows, list.element_shape), size);
  filled.rows = !resource.KnowsElementShape()
                    ? rows
                    : Choose(
                          Op("equal", {size, count}), [&] { return rows; },
                          [&] {
                            return Op("pad", {rows, Vector({0, size - count}),
                                              ZeroLike(rows), Ints{0}});
                          });
  return filled;
}

void LowerScatter(Node& node) {
  const Resource resource(node);
  resource.NoteWrite();
  Item& list = resource.list();
  const Expr rows = node.input(2);
  const Expr unwritten = resource.array().unwritten;
  if (unwritten && !resource.array().read_marks &&
      unwritten.id() == list.value.id() && rows.dtype() == unwritten.dtype() &&
      node.importer().integers().IsIota(node.input(1))) {
    list = Unstacked(node, resource, rows);
  } else {
    list = ScatterElements(list, node.input(1), rows,
                           [&](const Item& to, Expr index, Expr row) {
                             return resource.Write(to, index, row);
                           });
  }
  node.Return(node.input(3));
}

void LowerSplit(Node& node) {
  const Resource resource(node);
  resource.NoteWrite();
  Item& list = resource.list();
  const Expr pieces = SplitRows(node.input(1), node.input(2));
  const Expr count = Op("list_size", {pieces});
  const Expr fits = Op(resource.array().grows ? "greater_equal" : "equal",
                       {count, Length(list)});
  list =
      ForEach(Require(count, fits, "there must be one length for each element"),
              list, [&](const Item& to, Expr i) {
                return resource.Write(to, i, Op("list_get", {pieces, i}));
              });
  node.Return(node.input(3));
}

void LowerGather(Node& node) {
  const Resource resource(node);
  const Expr declared =
      ElementShape(node, node.ShapeAttribute("element_shape"));
  const Expr indices = WithRank(node.input(1), 1);
  const bool is_declared = node.KnownShape(declared).is_static();
  // The array keeps what a gather says of its elements.
  if (is_declared &&
      !node.KnownShape(resource.list().element_shape).is_static())
    resource.list().element_shape = declared;
  const Expr rows =
      resource.ReadsAsList()
          ? GatherElements(node, resource.list(), indices, declared)
          : Stack(node, resource.ReadAll(indices), declared);
  node.Return(resource.NoteRead(rows, node.input(1)));
}

void LowerConcat(Node& node) {
  const Resource resource(node);
  const Shape rest = node.ShapeAttribute("element_shape_except0");
  const Shape declared = rest.has_rank() && rest.rank() < kMaxRank
                             ? rest.WithAxis(0, kUnknownDim)
                             : Shape::Unranked();
  const Expr all = Iota(Length(resource.list()));
  const Item list =
      resource.ReadsAsList() ? resource.list() : resource.ReadAll(all);
  Exprs joined = ConcatElements(node, list, ElementShape(node, declared),
                                node.Constant(Value::OfInts({})));
  if (resource.array().has_one_shape) {
    const Expr lengths = joined[1];
    joined[0] = RequireAll(
        joined[0], Op("equal", {lengths, Op("reduce_max", {lengths})}),
        "the elements differ in shape (see identical_element_shapes)");
  }
  node.Return({resource.NoteRead(joined[0], all), joined[1]});
}

void LowerSize(Node& node) {
  node.Return(Cast(Length(Resource(node).list()), DType::kI32));
}

void LowerClose(Node& /*node*/) {}

void LowerStack(Node& node) {
  Item list = NewList(node, node.ElementType("elem_type"), {});
  list.capacity = Capacity(node.input(0));
  node.ReturnItems({AddResource(node, list, {})});
}

void LowerPush(Node& node) {
  Item& list = Resource(node).list();
  list = PushChecked(node, list, node.input(1));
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
    {"TensorArraySplitV3", LowerSplit},
    {"TensorArrayV3", LowerTensorArray, "", "handle flow"},
    {"TensorArrayWriteV3", LowerWrite},
};

}  // namespace

Lowerings TensorArrayLowerings() { return kLowerings; }

}  // namespace mlrt::internal::tensorflow
