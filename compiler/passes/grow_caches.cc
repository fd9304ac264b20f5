// Has a loop add to a cache in place, along any axis. It carries a buffer with
// room to spare and a length instead, and `attention` reads that buffer as it
// is. So unless a mask grows too, no op is prepared again until the buffer is
// full. A cache that any other op reads would have to be copied anyway.
//
// Reshapes, unsqueezes and transposes between the cache and its readers move to
// the new rows, so the buffer has the layout that is read.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "compiler/compose/expr.h"
#include "compiler/passes/analysis.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// The operands of `attention`.
constexpr int kKeys = 1;
constexpr int kValues = 2;
constexpr int kNumKeys = 6;

// Null stands for the end of the body.
using Readers = absl::flat_hash_map<ValueId, std::vector<Instruction*>>;

struct Cache {
  struct Layout {
    ValueId value;
    int axis;
    const Instruction* change = nullptr;  // What made it from the one before.
  };

  int position;
  Instruction* append;
  std::vector<Layout> layouts;  // From the append's result to what is read.
};

bool IsShapeQuery(const Instruction* op) {
  return op != nullptr && (op->IsOp("dim") || op->IsOp("shape"));
}

// Where `axis` is after an op that treats all rows along it alike.
std::optional<int> AxisAfter(const Function& function, const Instruction& op,
                             int axis) {
  if (HowItMayFail(function, op) == Failure::kOnData) return std::nullopt;
  if (op.IsOp("transpose")) {
    const std::vector<int> order = PermutationOf(function, op);
    if (order.empty()) return std::nullopt;
    return std::ranges::find(order, axis) - order.begin();
  }
  if (op.IsOp("unsqueeze")) {
    std::optional<std::vector<int>> added =
        NamedAxes(function, op, function.type(op.results[0]).shape.rank());
    if (!added) return std::nullopt;
    std::ranges::sort(*added);
    for (int one : *added) axis += one <= axis ? 1 : 0;
    return axis;
  }
  if (!op.IsOp("reshape") || SettingsOf(op).Int("copy_zeros") == 0 ||
      !function.values[op.operands[1]].is_constant())
    return std::nullopt;
  const Ints dims = function.values[op.operands[1]].constant.ToInts();
  const Shape& from = function.type(op.operands[0]).shape;
  const Shape& to = function.type(op.results[0]).shape;
  const auto row = [&](const Shape& shape) {
    const auto rest = shape.dims().subspan(axis + 1);
    return std::ranges::count(rest, kUnknownDim) == 0
               ? shape.Product(axis + 1, shape.rank())
               : 0;
  };
  const bool keeps_rows =
      axis < to.rank() && axis < std::ssize(dims) &&
      std::count(dims.begin(), dims.begin() + axis + 1, 0) == axis + 1 &&
      row(from) > 0 && row(from) == row(to);
  return keeps_rows ? std::optional(axis) : std::nullopt;
}

std::optional<Cache> FindCache(const Function& function, const Region& body,
                               int position, Readers& readers) {
  const auto data_readers = [&](ValueId id) {
    std::vector<Instruction*> ops = readers[id];
    std::erase_if(ops, IsShapeQuery);
    return ops;
  };
  const ValueId past = body.arguments[position];
  const ValueId present = body.results[position];
  const Shape& shape = function.type(past).shape;
  std::vector<Instruction*> ops = data_readers(past);
  if (ops.size() != 1 || ops[0] == nullptr || ops[0]->opcode != Opcode::kOp ||
      ops[0]->operands[0] != past || ops[0]->results[0] != present ||
      !((ops[0]->IsOp("concat") && ops[0]->operands.size() == 2) ||
        (ops[0]->IsOp("write_cache") && ops[0]->operands.size() == 4)))
    return std::nullopt;
  const std::optional<std::vector<int>> axes =
      NamedAxes(function, *ops[0], shape.rank());
  if (!axes || shape[(*axes)[0]] != kUnknownDim ||
      function.type(ops[0]->operands[1]).shape.rank() != shape.rank())
    return std::nullopt;
  Cache cache = {position, ops[0], {{present, (*axes)[0]}}};
  const bool is_concat = cache.append->IsOp("concat");
  // The new rows may tell more of the shape than is known of the first cache,
  // which is arranged even if the loop is never entered.
  const Shape& grown = function.type(present).shape;
  if (grown.rank() != shape.rank()) return std::nullopt;
  const auto may_reshape = [&] {
    const int from = cache.layouts.size() == 1 ? (*axes)[0] : 0;
    return std::ranges::equal(shape.dims().subspan(from),
                              grown.dims().subspan(from));
  };

  ops = data_readers(present);
  if (std::erase(ops, nullptr) != 1) return std::nullopt;
  while (ops.size() == 1 && ops[0] != nullptr && is_concat) {
    const std::optional<int> axis =
        AxisAfter(function, *ops[0], cache.layouts.back().axis);
    if (!axis || (ops[0]->IsOp("reshape") && !may_reshape())) break;
    cache.layouts.push_back({ops[0]->results[0], *axis, ops[0]});
    ops = data_readers(ops[0]->results[0]);
  }
  const auto [last, axis, change] = cache.layouts.back();
  const auto takes_buffer = [&](const Instruction* op) {
    if (op == nullptr || !op->IsOp("attention") ||
        std::ssize(op->operands) > kNumKeys)
      return false;
    for (int i = 0; i < std::ssize(op->operands); ++i) {
      const int time =
          (SettingsOf(*op).Int("time_first") >> i & 1) != 0 ? 1 : 2;
      if (op->operands[i] == last &&
          ((i != kKeys && i != kValues) || axis != time))
        return false;
    }
    return true;
  };
  // With no longer axis before it, `concat` grows in place by itself, and keeps
  // its room when the loop ends. But its readers would be prepared at each
  // step.
  const bool needs_buffer =
      !ops.empty() || !is_concat || change != nullptr ||
      std::count(shape.begin(), shape.begin() + axis, 1) < axis;
  if (!needs_buffer || !std::ranges::all_of(ops, takes_buffer))
    return std::nullopt;
  return cache;
}

class Grower {
 public:
  Grower(Builder& b, Instruction& loop, std::vector<Cache> caches)
      : b_(b),
        function_(b.function()),
        loop_(loop),
        body_(loop.regions[0]),
        caches_(std::move(caches)) {}

  void Emit() {
    for (const Cache& cache : caches_) Enter(cache);
    Region rebuilt;
    Builder inner = b_.In(rebuilt);
    for (const Instruction& op : body_.instructions) {
      inner.set_location(op.location);
      if (!Rewrite(inner, op)) inner.Append(op);
    }
    b_.TakeStatusOf(inner);
    Region after;
    Builder later = b_.In(after);
    for (const Cache& cache : caches_) Leave(later, cache);
    b_.TakeStatusOf(later);
    body_.instructions = std::move(rebuilt.instructions);
    b_.Append(std::move(loop_));
    for (Instruction& op : after.instructions) b_.Append(std::move(op));
  }

 private:
  // What stands for a value that is no longer made.
  struct Buffer {
    ValueId first_shape;
    int axis;
    ValueId length;
  };

  // `x` is in the cache's own layout. `visit` sees it in each.
  Expr Arrange(const Cache& cache, Expr x,
               absl::FunctionRef<void(Expr)> visit) const {
    for (const auto& [value, axis, change] : cache.layouts) {
      if (change != nullptr && change->IsOp("reshape")) {
        x = ReshapeRows(x, axis, function_.type(value).shape);
      } else if (change != nullptr) {
        x = change->IsOp("transpose") ? Op("transpose", {x}, change->attributes)
                                      : Op("unsqueeze", {x, AxesOf(*change)});
      }
      visit(x);
    }
    return x;
  }

  Ints AxesOf(const Instruction& unsqueeze) const {
    return function_.values[unsqueeze.operands[1]].constant.ToInts();
  }

  // With no -1, which an empty cache could not resolve.
  static Expr ReshapeRows(Expr x, int axis, const Shape& like) {
    Ints dims(like.begin(), like.end());
    std::fill_n(dims.begin(), axis + 1, 0);
    return Op("reshape", {x, dims}, {{"copy_zeros", 1}});
  }

  void Enter(const Cache& cache) {
    const Expr first(b_, loop_.operands[cache.position]);
    const int axis = cache.layouts[0].axis;
    loop_.operands.push_back(Dim(first, axis).id());
    Exprs shapes;
    loop_.operands[cache.position] = Arrange(cache, first, [&](Expr x) {
                                       shapes.push_back(ShapeOf(x));
                                     }).id();
    const auto new_length = [&] {
      return function_.AddValue(Type::Scalar(DType::kI64));
    };
    body_.arguments.push_back(new_length());
    body_.results.push_back(new_length());
    loop_.results.push_back(new_length());
    const ValueId past = body_.arguments[cache.position];
    buffers_[past] = {shapes[0].id(), axis, body_.arguments.back()};
    for (size_t i = 0; i < shapes.size(); ++i) {
      const Cache::Layout& layout = cache.layouts[i];
      buffers_[layout.value] = {shapes[i].id(), layout.axis,
                                body_.results.back()};
      left_out_.insert(layout.change);
    }
    appends_[cache.append] = &cache;
    last_lengths_[cache.position] = loop_.results.back();
    body_.results[cache.position] = cache.layouts.back().value;
    Type buffer = function_.type(loop_.operands[cache.position]);
    buffer.shape[cache.layouts.back().axis] = kUnknownDim;
    function_.values[past].type = buffer;
  }

  bool Rewrite(Builder& b, const Instruction& op) {
    if (left_out_.contains(&op)) return true;
    if (appends_.contains(&op)) {
      Append(b, *appends_[&op]);
      return true;
    }
    if (op.IsOp("attention")) return Attend(b, op);
    if (!IsShapeQuery(&op) || !buffers_.contains(op.operands[0])) return false;
    const Buffer& buffer = buffers_.at(op.operands[0]);
    const Expr first(b, buffer.first_shape);
    const Expr length(b, buffer.length);
    const int rank = static_cast<int>(first.known_dim(0));
    const auto axes =
        op.IsOp("dim") ? NamedAxes(function_, op, rank) : std::nullopt;
    if (axes && (*axes)[0] == buffer.axis) {
      Op("add", {length, 0});
    } else if (axes) {
      Gather(first, first.Int((*axes)[0]));
    } else {
      const Expr is_length =
          Op("equal", {Iota(first.Int(rank)), first.Int(buffer.axis)});
      const Expr shape = Op("where", {is_length, length, first});
      if (op.IsOp("dim")) Gather(shape, first.Int(SettingsOf(op).Int("axis")));
    }
    b.RenameLastResults(op.results);
    return true;
  }

  void Append(Builder& b, const Cache& cache) {
    const Exprs operands = ExprsOf(b, cache.append->operands);
    const Expr used(b, buffers_.at(operands[0].id()).length);
    const ValueId length = buffers_.at(cache.layouts[0].value).length;
    const bool is_concat = cache.append->IsOp("concat");
    // A reshape could make rows of the wrong shape fit.
    const Type type = function_.type(cache.layouts[0].value);
    const Expr rows = Arrange(cache,
                              type.Accepts(operands[1].type())
                                  ? operands[1]
                                  : KeepingDims(operands[1], type.shape),
                              [](Expr) {});
    if (is_concat) {
      Op("add", {used, Dim(operands[1], cache.layouts[0].axis)});
    } else {
      Op("add", {ToScalar(operands[3]), 0});
    }
    b.RenameLastResults({length});
    Op("write_cache",
       {operands[0], rows, is_concat ? used : operands[2], Expr(b, length),
        used},
       {{"axis", cache.layouts.back().axis}});
    b.RenameLastResults({cache.layouts.back().value});
  }

  bool Attend(Builder& b, const Instruction& op) {
    const auto is_buffer = [&](int i) {
      return buffers_.contains(op.operands[i]);
    };
    if (!is_buffer(kKeys) && !is_buffer(kValues)) return false;
    Instruction copy = op;
    const ValueId everything[] = {
        b.Constant(Value::Of(0.0F)), b.Bool(true),
        b.Op("reshape", {b.Ints({0, kMaxElements}), b.Ints({1, 1, 2})})};
    while (std::ssize(copy.operands) < kNumKeys)
      copy.operands.push_back(everything[copy.operands.size() - 3]);
    for (int i : {kKeys, kValues}) {
      const int time = (SettingsOf(op).Int("time_first") >> i & 1) != 0 ? 1 : 2;
      copy.operands.push_back(is_buffer(i)
                                  ? buffers_.at(op.operands[i]).length
                                  : Dim({b, op.operands[i]}, time).id());
    }
    b.Append(std::move(copy));
    return true;
  }

  // Cuts the buffer to its length, and gives it the cache's own layout.
  void Leave(Builder& b, const Cache& cache) {
    ValueId& result = loop_.results[cache.position - 1];
    const ValueId last = std::exchange(
        result,
        function_.AddValue(function_.type(body_.arguments[cache.position])));
    Expr x = Slice({b, result}, cache.layouts.back().axis, 0,
                   Expr(b, last_lengths_[cache.position]));
    for (size_t i = cache.layouts.size() - 1; i > 0; --i) {
      const Instruction& change = *cache.layouts[i].change;
      if (change.IsOp("reshape")) {
        x = ReshapeRows(x, cache.layouts[i].axis,
                        function_.type(cache.layouts[i - 1].value).shape);
        continue;
      }
      if (change.IsOp("unsqueeze")) {
        x = Op("squeeze", {x, AxesOf(change)});
        continue;
      }
      const std::vector<int> order = PermutationOf(function_, change);
      Ints inverse(order.size());
      for (int axis = 0; axis < std::ssize(order); ++axis)
        inverse[order[axis]] = axis;
      x = Transpose(x, inverse);
    }
    b.RenameLastResults({last});
  }

  static Expr KeepingDims(Expr x, const Shape& shape) {
    return Op("ensure_shape", {x},
              {{"shape", Ints(shape.begin(), shape.end())}});
  }

  Builder& b_;
  Function& function_;
  Instruction& loop_;
  Region& body_;
  const std::vector<Cache> caches_;
  absl::flat_hash_map<ValueId, Buffer> buffers_;
  absl::flat_hash_map<const Instruction*, const Cache*> appends_;
  absl::flat_hash_set<const Instruction*> left_out_;
  absl::flat_hash_map<int, ValueId> last_lengths_;  // By position.
};

}  // namespace

void GrowCaches(PassContext& context) {
  ModuleRewriter rewriter(context);
  rewriter.ForEachFunction([&](Function& function) {
    const auto grow = [&](Instruction& loop, Builder& b) {
      if (loop.opcode != Opcode::kWhile) return false;
      Region& body = loop.regions[0];
      Readers readers;
      for (Instruction& instruction : body.instructions) {
        for (ValueId id : Reads(function, instruction))
          readers[id].push_back(&instruction);
      }
      for (ValueId id : body.results) readers[id].push_back(nullptr);
      std::vector<Cache> caches;
      for (int i = 1; i < std::ssize(body.arguments); ++i) {
        if (std::optional<Cache> cache = FindCache(function, body, i, readers))
          caches.push_back(*std::move(cache));
      }
      if (caches.empty()) return false;
      Grower(b, loop, std::move(caches)).Emit();
      return true;
    };
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst, grow);
  });
}

}  // namespace mlrt::internal
