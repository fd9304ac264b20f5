#include "runtime/native/regions.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_set.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"
#include "runtime/op/native/context.h"

namespace mlrt::internal::native {
namespace {

// A loop within a loop cannot pause. Once it is this far past the fuel, the
// routine gives up. The interpreter then takes over the outer loop, which costs
// little beside so long an inner one.
constexpr int64_t kLongestOverrunNanos = 50'000;

// The vectors from which a NaN would reach the same lane of `result`, within
// its first `bytes`.
absl::flat_hash_set<Id> SourcesOfNan(const Graph& graph, Id result, DType lane,
                                     int64_t bytes) {
  absl::flat_hash_set<Id> sources = {result};
  for (std::vector<Id> open = {result}; !open.empty();) {
    const Node& node = graph[open.back()];
    open.pop_back();
    const bool passes_nan = (node.op >= Op::kAdd && node.op <= Op::kMul) ||
                            node.op == Op::kDiv ||
                            (node.op >= Op::kMulAdd && node.op <= Op::kMulSub);
    if (!passes_nan || node.dtype != lane || node.bytes < bytes) continue;
    for (Id input : node.in) {
      if (input != kNoId && sources.insert(input).second) open.push_back(input);
    }
  }
  return sources;
}

}  // namespace

absl::Status Blame(const Instruction& instruction,
                   const absl::Status& obstacle) {
  if (instruction.location.empty())
    return WithContext(obstacle, instruction.name());
  return WithContext(obstacle, instruction.name(), " at ",
                     instruction.location);
}

absl::Status CheckSameBuffer(const Tensor& first, const Tensor& next) {
  if (next.buffer == first.buffer && next.shape == first.shape)
    return absl::OkStatus();
  return Unsupported("a tensor that it writes in place is also replaced");
}

std::vector<Id> Variables::Flatten(const Tensor& tensor) {
  const Elements elements = builder_.ElementsOf(tensor);
  const size_t step =
      IsFloat(tensor.dtype) ? builder_.PackedLanes(tensor.dtype) : 1;
  std::vector<Id> nodes;
  for (size_t i = 0; i < elements.size(); i += step) {
    nodes.push_back(
        IsFloat(tensor.dtype)
            ? builder_.Pack(absl::MakeSpan(elements).subspan(i, step),
                            tensor.dtype)
            : builder_.IntegerOf(elements[i], tensor.dtype));
  }
  return nodes;
}

absl::StatusOr<Tensor> Variables::Add(const Tensor& initial) {
  const int64_t count = initial.shape.num_elements();
  if (!initial.is_readable() || count > kMostComputedElements ||
      builder_.is_full())
    return Unsupported("it carries or chooses too much");
  shapes_.push_back(initial.shape);
  Tensor tensor = {.dtype = initial.dtype, .shape = initial.shape};
  for (Id node : Flatten(initial)) {
    if (!IsFloat(tensor.dtype)) {
      variables_.push_back(builder_.Variable(node));
      tensor.elements.push_back(builder_.OfInteger(variables_.back()));
      continue;
    }
    const int64_t lanes =
        std::min<int64_t>(builder_.PackedLanes(tensor.dtype),
                          count - std::ssize(tensor.elements));
    floats_.push_back({variables_.size(), tensor.dtype,
                       lanes * static_cast<int64_t>(SizeOf(tensor.dtype))});
    variables_.push_back(
        builder_.Variable(node, Builder::TypeFor(tensor.dtype, lanes).bytes));
    Builder::AppendLanes(tensor.elements, variables_.back(), tensor.dtype,
                         lanes);
  }
  return tensor;
}

absl::Status Variables::SetNext(const Tensor& next) {
  if (next.shape != shapes_[num_set_++] || !next.is_readable())
    return Unsupported("a shape changes between iterations or branches");
  if (builder_.is_full()) return Unsupported("the code would be too long");
  std::ranges::copy(Flatten(next), std::back_inserter(next_));
  return absl::OkStatus();
}

void Variables::SetNextInteger(Id variable, Id next) {
  variables_.push_back(variable);
  next_.push_back(next);
}

bool Variables::WouldKeepNan(const Elements& elements) const {
  // In a larger loop, a guard would not show, and this search would.
  constexpr size_t kMostNodes = 256;
  if (builder_.nodes().size() > kMostNodes) return false;
  Elements unproven = elements;
  for (const Lanes& lanes : floats_) {
    const absl::flat_hash_set<Id> sources =
        SourcesOfNan(builder_, next_[lanes.variable], lanes.dtype, lanes.bytes);
    if (!sources.contains(variables_[lanes.variable])) continue;
    std::erase_if(unproven, [&](const Element& element) {
      return element.kind == Element::Kind::kLane &&
             element.lane == lanes.dtype && element.value < lanes.bytes &&
             sources.contains(element.node);
    });
  }
  return unproven.empty();
}

Id Variables::Assign(Id condition) {
  num_set_ = 0;
  return builder_.Assign(variables_, std::exchange(next_, {}), condition);
}

const Tensor& RegionLowering::Get(ValueId id) {
  const auto [entry, is_new] = tensors_.try_emplace(id);
  if (is_new) {
    const Value& constant = function_.values[id].constant;
    entry->second = {constant.dtype(), constant.shape(), &constant};
  }
  builder_.NoteUse(entry->second);
  return entry->second;
}

absl::StatusOr<Id> RegionLowering::Selector(ValueId id) {
  const Tensor& tensor = Get(id);
  if (tensor.shape.num_elements() != 1)
    return Unsupported("a condition or an index is not one element");
  return builder_.IntegerOf(builder_.ElementsOf(tensor)[0], tensor.dtype);
}

absl::Status RegionLowering::Add(const Instruction& instruction) {
  if (builder_.is_full()) return Unsupported("the code would be too long");
  if (instruction.opcode == Opcode::kWhile) return AddLoop(instruction);
  if (instruction.opcode != Opcode::kOp) return AddBranches(instruction);
  absl::Status status = AddOp(instruction);
  if (absl::IsFailedPrecondition(status) &&
      std::ranges::count_if(instruction.operands, hooks_.pin) > 0)
    status = AddOp(instruction);
  return Blame(instruction, status);
}

absl::Status RegionLowering::AddAll(const Region& region) {
  for (const Instruction& instruction : region.instructions)
    MLRT_RETURN_IF_ERROR(Add(instruction));
  return absl::OkStatus();
}

absl::Status RegionLowering::AddOp(const Instruction& op) {
  NativeUse use = {*op.op, op.attributes};
  for (ValueId id : op.operands) use.operands.push_back(&Get(id));
  for (ValueId id : op.results)
    use.result_dtypes.push_back(function_.type(id).dtype);
  if (op.op->takes_body)
    use.body = &builder_.Keep(std::make_shared<Body>(BodyOf(function_, op)));
  MLRT_ASSIGN_OR_RETURN(use.packed, hooks_.packed(op));
  MLRT_ASSIGN_OR_RETURN(std::vector<Tensor> results,
                        AddToRoutine(builder_, use));
  for (size_t i = 0; i < results.size(); ++i)
    Define(op.results[i], std::move(results[i]));
  return absl::OkStatus();
}

Id RegionLowering::AddToField(size_t offset, Id amount) {
  const Address field = ControlField(offset);
  const Id sum = builder_.Integer(Op::kAdd, builder_.Reload(field), amount);
  builder_.Store(DType::kI64, field, sum);
  return sum;
}

Tensor RegionLowering::Renewed(Tensor buffer) {
  buffer.address.base = builder_.buffers().Renew(buffer.buffer);
  return buffer;
}

absl::Status RegionLowering::AddLoop(const Instruction& loop) {
  has_loops_ = true;
  const Region& body = loop.regions[0];
  MLRT_ASSIGN_OR_RETURN(const Id enters, Selector(loop.operands[0]));
  Variables carried(builder_);
  for (size_t i = 1; i < body.arguments.size(); ++i) {
    Tensor tensor = Get(loop.operands[i]);
    builder_.NoteCopy(tensor);
    if (builder_.is_full()) return Unsupported("the code would be too long");
    const bool changes = body.results[i] != body.arguments[i];
    if (changes && tensor.buffer >= 0) {
      tensor = Renewed(tensor);
    } else if (changes) {
      MLRT_ASSIGN_OR_RETURN(tensor, carried.Add(tensor));
    }
    Define(body.arguments[i], tensor);
    Define(loop.results[i - 1], std::move(tensor));
  }
  std::vector<ValueId> written;
  const Id counter = builder_.Counter(builder_.Constant(0));
  Define(body.arguments[0],
         {.dtype = DType::kI64, .elements = {builder_.OfInteger(counter)}});
  const Label top = builder_.NewLabel();
  const Label end = builder_.NewLabel();
  builder_.Branch(enters, false, end);
  {
    const Graph::Scope scope(builder_);
    const double nanos_before = builder_.nanos();
    builder_.Bind(top);
    MLRT_RETURN_IF_ERROR(AddAll(body));
    MLRT_ASSIGN_OR_RETURN(const Id goes_on, Selector(body.results[0]));
    for (size_t i = 1; i < body.results.size(); ++i) {
      if (body.results[i] == body.arguments[i]) continue;
      const Tensor& next = Get(body.results[i]);
      const Tensor& first = tensors_.at(body.arguments[i]);
      if (first.buffer < 0) {
        MLRT_RETURN_IF_ERROR(carried.SetNext(next));
        continue;
      }
      MLRT_RETURN_IF_ERROR(CheckSameBuffer(first, next));
      written.push_back(loop.results[i - 1]);
    }
    carried.SetNextInteger(counter, builder_.Add(counter, 1));
    const auto nanos = static_cast<int64_t>(builder_.nanos() - nanos_before);
    const Id fuel =
        AddToField(offsetof(Control, fuel), builder_.Constant(-nanos - 1));
    builder_.Guard(builder_.Compare(
        Condition::kLess, builder_.Constant(-kLongestOverrunNanos), fuel));
    builder_.Branch(carried.Assign(goes_on), true, top);
  }
  builder_.Bind(end);
  for (ValueId id : written) Define(id, Renewed(tensors_.at(id)));
  if (loop.attributes.Get<int64_t>(kLoopWithinStep, 0) == 0)
    AddToField(offsetof(Control, inner_iterations), counter);
  return absl::OkStatus();
}

absl::Status RegionLowering::AddBranches(const Instruction& instruction) {
  MLRT_ASSIGN_OR_RETURN(const Id selector, Selector(instruction.operands[0]));
  const Label end = builder_.NewLabel();
  Variables results(builder_);
  bool is_first = true;
  std::vector<Id>& bases = builder_.buffers().bases;
  const std::vector<Id> bases_before = bases;
  absl::btree_set<int> written;
  for (int64_t i = 0; i < std::ssize(instruction.regions); ++i) {
    const Id is_taken = i + 1 == std::ssize(instruction.regions)
                            ? builder_.Constant(1)
                        : instruction.opcode == Opcode::kIf
                            ? selector
                            : builder_.Compare(Condition::kEqual, selector,
                                               builder_.Constant(i));
    const std::optional<int64_t> is_certain = builder_.ConstantOf(is_taken);
    if (is_certain == 0) continue;
    const Region& region = instruction.regions[i];
    const Label next = builder_.NewLabel();
    builder_.Branch(is_taken, false, next);
    {
      const Graph::Scope scope(builder_);
      MLRT_RETURN_IF_ERROR(AddAll(region));
      for (size_t k = 0; k < region.results.size(); ++k) {
        const Tensor& result = Get(region.results[k]);
        Tensor& joined = tensors_[instruction.results[k]];
        if (!is_first) {
          MLRT_RETURN_IF_ERROR(joined.buffer >= 0
                                   ? CheckSameBuffer(joined, result)
                                   : results.SetNext(result));
        } else if (result.buffer >= 0) {
          joined = result;
        } else {
          MLRT_ASSIGN_OR_RETURN(joined, results.Add(result));
        }
      }
      if (!std::exchange(is_first, false)) results.Assign();
    }
    for (int buffer = 0; buffer < std::ssize(bases); ++buffer) {
      if (bases[buffer] != bases_before[buffer]) written.insert(buffer);
    }
    bases = bases_before;
    if (is_certain) break;
    builder_.Jump(end);
    builder_.Bind(next);
    if (builder_.is_full()) return Unsupported("the code would be too long");
  }
  builder_.Bind(end);
  for (const int buffer : written) builder_.buffers().Renew(buffer);
  for (ValueId id : instruction.results) {
    Tensor& result = tensors_[id];
    if (result.buffer >= 0) result.address.base = bases[result.buffer];
  }
  return absl::OkStatus();
}

}  // namespace mlrt::internal::native
