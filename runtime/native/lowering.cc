#include "runtime/native/lowering.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/base/status.h"
#include "runtime/native/candidates.h"
#include "runtime/native/latency.h"
#include "runtime/native/regions.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal::native {
namespace {

// Up to this size, a loop's input is copied, and needs no register to find it.
constexpr size_t kLargestCopiedInput = 512;
// A group of rows is at most this many vectors, so that it stays in registers.
constexpr int64_t kVectorsInAGroup = 16;
constexpr int64_t kLongestGroupedRow = 256;

using Kind = Port::Kind;

// The shapes of a body's values for given shapes of its operands, if axis 0 of
// every result is the rows of those operands that `has_rows` marks, and each
// row depends on the same row alone.
std::optional<std::vector<Shape>> ResultsByRow(const Function& function,
                                               const Instruction& op,
                                               absl::Span<const Port> operands,
                                               int64_t rows) {
  struct Known {
    Type type;
    bool has_rows = false;
  };
  const Region& body = op.regions[0];
  absl::flat_hash_map<ValueId, Known> known;
  for (size_t i = 0; i < operands.size(); ++i) {
    Shape shape = operands[i].shape;
    if (operands[i].open_axis == 0) shape[0] = rows;
    known[body.arguments[i]] = {Type::TensorOf(operands[i].dtype, shape),
                                operands[i].open_axis == 0};
  }
  for (const Instruction& inner : body.instructions) {
    std::vector<OperandInfo> infos;
    bool has_rows = false;
    for (ValueId id : inner.operands) {
      const ValueInfo& value = function.values[id];
      if (value.is_constant()) known[id] = {Type::Of(value.constant)};
      infos.push_back({known[id].type,
                       value.is_constant() ? &value.constant : nullptr,
                       value.is_constant()});
      has_rows |= known[id].has_rows;
    }
    std::vector<Type> results;
    results.reserve(inner.results.size());
    for (ValueId id : inner.results) results.push_back(function.type(id));
    RuleContext rules(*inner.op, inner.attributes, infos,
                      absl::MakeSpan(results));
    if (!ApplyShapeRule(rules).ok()) return std::nullopt;
    for (int i = 0; i < std::ssize(results); ++i) {
      const Shape& result = results[i].shape;
      if (result.num_elements() <= 0) return std::nullopt;
      known[inner.results[i]] = {results[i], has_rows};
      if (!has_rows) continue;
      if (inner.op->element_loop != nullptr) {
        for (ValueId id : inner.operands) {
          const Shape& shape = known[id].type.shape;
          const bool spans_rows = shape.rank() == result.rank() && shape[0] > 1;
          if (spans_rows != known[id].has_rows) return std::nullopt;
        }
        continue;
      }
      if (inner.op->rearrangement == nullptr ||
          !std::all_of(infos.begin() + 1, infos.end(),
                       std::mem_fn(&OperandInfo::is_constant)))
        return std::nullopt;
      const auto how = inner.op->rearrangement(rules, i);
      if (!how || !how->KeepsRows(rules.shape(0), result)) return std::nullopt;
    }
  }
  std::vector<Shape> shapes;
  for (ValueId id : body.results) {
    if (!known[id].has_rows) return std::nullopt;
    shapes.push_back(known[id].type.shape.WithoutAxis(0));
  }
  return shapes;
}

struct LoopForm {
  bool has_buffers;
  bool opens_axes;  // Then it serves sequences of any length.
};

// One try at a routine.
class RoutineLowering {
 public:
  RoutineLowering(const LoweringRequest& request, Routine& routine,
                  int packed_bytes = TargetVectorBytes())
      : request_(request),
        function_(request.function),
        ids_(PortsOf(function_, request.candidate)),
        routine_(routine),
        ports_(routine.ports),
        builder_(TargetVectorBytes(), packed_bytes),
        regions_(function_, builder_, {request.packed, pin_}) {
    builder_.Reserve(sizeof(Control));
    ports_.assign(ids_.size(), {});
    for (size_t i = 0; i < ids_.size(); ++i) Describe(i);
  }

  RoutineLowering(const RoutineLowering&) = delete;
  RoutineLowering& operator=(const RoutineLowering&) = delete;

  bool prefers_narrower_vectors() const { return prefers_narrower_vectors_; }

  // Finish() must follow.
  absl::Status Loop(const LoopForm& form) {
    const Region& body = request_.candidate.regions[0];
    const size_t num_carried = body.arguments.size() - 1;
    if (form.has_buffers) ChooseBuffers();
    if (form.opens_axes) OpenAxes(num_carried);
    Variables carried(builder_);
    std::vector<Id> cursors(num_carried, kNoId);
    std::vector<size_t> changing;
    std::vector<std::pair<size_t, Tensor>> buffers;
    for (size_t i = 0; i < ports_.size(); ++i) {
      Port& port = ports_[i];
      const bool changes = i < num_carried && body.results[i + 1] != ids_[i];
      if (!function_.type(ids_[i]).is_tensor()) {
        if (!changes) continue;
        port.kind = Kind::kList;
        cursors[i] = builder_.Variable(PointerOf(port));
        continue;
      }
      if (!port.shape.has_rank())
        return Unsupported("the rank of a value is known only when it runs");
      Tensor tensor = Input(port, changes);
      if (port.kind == Kind::kBuffer) {
        buffers.emplace_back(i, tensor);
      } else if (changes) {
        MLRT_ASSIGN_OR_RETURN(tensor, carried.Add(tensor));
        changing.push_back(i);
      }
      regions_.Define(ids_[i], std::move(tensor));
    }
    const Id counter = builder_.Counter(ReadControl(offsetof(Control, next)));
    const Id limit = ReadControl(offsetof(Control, limit));
    regions_.Define(
        body.arguments[0],
        {.dtype = DType::kI64, .elements = {builder_.OfInteger(counter)}});

    const Label top = builder_.NewLabel();
    const Label paused = builder_.NewLabel();
    const Label ended = builder_.NewLabel();
    {
      const Graph::Scope scope(builder_);
      const double nanos_before = builder_.nanos();
      const auto first_node = static_cast<Id>(builder_.nodes().size());
      builder_.Bind(top);
      std::vector<ValueId> newest(ids_.begin(), ids_.begin() + num_carried);
      for (const Instruction& instruction : body.instructions) {
        if (!IsPush(instruction)) {
          MLRT_RETURN_IF_ERROR(regions_.Add(instruction));
          continue;
        }
        const size_t list =
            std::ranges::find(newest, instruction.operands[0]) - newest.begin();
        newest[list] = instruction.results[0];
        MLRT_RETURN_IF_ERROR(
            Blame(instruction, Push(ports_[list], cursors[list],
                                    regions_.Get(instruction.operands[1]))));
      }
      MLRT_ASSIGN_OR_RETURN(const Id goes_on,
                            regions_.Selector(body.results[0]));
      for (size_t i : changing)
        MLRT_RETURN_IF_ERROR(
            carried.SetNext(regions_.Get(body.results[i + 1])));
      for (const auto& [i, buffer] : buffers)
        MLRT_RETURN_IF_ERROR(
            CheckSameBuffer(buffer, regions_.Get(body.results[i + 1])));
      if (!builder_.buffers().IsLogEnough())
        return Unsupported("an iteration writes too much");
      if (builder_.reads_the_past())
        return Unsupported("it reads a tensor as that was before an update");
      for (const Instruction& instruction : body.instructions) {
        if (!IsPush(instruction)) continue;
        // The guard at the end also serves a NaN that a carried value keeps.
        const Tensor& row = regions_.Get(instruction.operands[1]);
        if (!carried.WouldKeepNan(row.elements))
          builder_.GuardAgainstNan(row.elements, row.dtype);
      }
      for (size_t i = 0; i < num_carried; ++i) {
        if (cursors[i] == kNoId) continue;
        const int64_t bytes = ports_[i].rows_per_iteration *
                              static_cast<int64_t>(ports_[i].bytes);
        carried.SetNextInteger(cursors[i], builder_.Add(cursors[i], bytes));
      }
      const Id next = builder_.Add(counter, 1);
      carried.SetNextInteger(counter, next);
      builder_.Branch(carried.Assign(goes_on), false, ended);
      if (regions_.has_loops()) {
        const Id fuel = builder_.Reload(ControlField(offsetof(Control, fuel)));
        builder_.Branch(
            builder_.Compare(Condition::kLess, fuel, builder_.Constant(0)),
            true, paused);
      }
      if (!buffers.empty())
        builder_.Branch(builder_.buffers().IsLogLong(), true, paused);
      builder_.Branch(builder_.Compare(Condition::kLess, next, limit), true,
                      top);
      routine_.nanos = builder_.nanos() - nanos_before;
      prefers_narrower_vectors_ = PrefersNarrowerVectors(builder_, first_node);
    }
    routine_.log_offset = builder_.buffers().log_offset();
    builder_.Bind(paused);
    builder_.Store(DType::kI64, ControlField(offsetof(Control, is_paused)),
                   builder_.Constant(1));
    builder_.Bind(ended);
    // The caller's state changes only once nothing can give up.
    for (size_t i : changing)
      builder_.GuardAgainstNan(regions_.Get(ids_[i]).elements, ports_[i].dtype);
    for (size_t i : changing) {
      builder_.StoreElements(regions_.Get(ids_[i]).elements, ports_[i].dtype,
                             {Graph::kWorkspace, ports_[i].offset});
    }
    builder_.Store(DType::kI64, ControlField(offsetof(Control, next)), counter);
    return absl::OkStatus();
  }

  absl::Status WholeOp() {
    for (const Port& port : ports_) {
      if (port.shape.num_elements() > kLargestWholeOp)
        return Unsupported("it would gain nothing");
    }
    std::vector<Id> pointers = OpPointers();
    MLRT_RETURN_IF_ERROR(AddOp(pointers));
    return Finish();
  }

  // Takes groups of rows from Control::next up to the limit. The last group may
  // overlap the one before.
  absl::Status OpByRows() {
    MLRT_RETURN_IF_ERROR(PlanGroups());
    const int64_t group = routine_.group_rows;
    std::vector<Id> pointers = OpPointers();
    const Id last = builder_.Add(ReadControl(offsetof(Control, limit)), -group);
    const Id row = builder_.Variable(ReadControl(offsetof(Control, next)));
    const Label top = builder_.NewLabel();
    builder_.Bind(top);
    const Id has_more = builder_.Compare(Condition::kLess, row, last);
    const Id first = builder_.Select(has_more, row, last);
    for (size_t i = 0; i < ports_.size(); ++i) {
      const Port& port = ports_[i];
      if (port.open_axis < 0) continue;
      const int64_t row_bytes = port.shape.Product(1, port.shape.rank()) *
                                static_cast<int64_t>(SizeOf(port.dtype));
      pointers[i] = builder_.Integer(
          Op::kAdd, pointers[i],
          builder_.Integer(Op::kMul, first, builder_.Constant(row_bytes)));
    }
    MLRT_RETURN_IF_ERROR(AddOp(pointers));
    builder_.Branch(
        builder_.Assign({row}, {builder_.Add(row, group)}, has_more), true,
        top);
    return Finish();
  }

  absl::Status Finish() {
    MLRT_ASSIGN_OR_RETURN(routine_.code,
                          MachineCode::Make(builder_, request_.budget));
    return absl::OkStatus();
  }

 private:
  void Describe(size_t i) {
    const Type& type = function_.type(ids_[i]);
    Port& port = ports_[i];
    port.dtype = type.dtype;
    if (!type.is_tensor()) return;
    port.kind = Kind::kPointer;
    port.shape =
        request_.values.empty() ? type.shape : request_.values[i]->shape();
    if (!port.shape.has_rank()) return;
    for (int axis = 0; axis < port.shape.rank(); ++axis) {
      if (port.shape[axis] == kUnknownDim)
        port.shape[axis] = axis == 0 ? request_.rows : 1;
    }
    port.bytes = port.shape.num_elements() * SizeOf(port.dtype);
    const uint64_t tag = Value::TensorTag(port.dtype, port.shape);
    port.tag = Value::IsExact(tag) ? tag : 0;
  }

  void Open(Port& port, int axis) {
    port.open_axis = axis;
    port.shape[axis] = kUnknownDim;
    port.tag = 0;
    port.length_offset = static_cast<int>(builder_.Reserve(8).offset);
  }

  void ChooseBuffers() {
    const std::vector<Update> updates =
        UpdatesOf(function_, request_.candidate);
    for (size_t i = 0; i < updates.size(); ++i) {
      Port& port = ports_[i];
      if (updates[i] == Update::kNone || port.kind == Kind::kIgnored ||
          port.shape.rank() < 1)
        continue;
      const int64_t count = port.shape.num_elements();
      const bool suits_registers =
          updates[i] == Update::kAtConstantIndices
              ? count <= kMostComputedElements
              : builder_.FitsFewVectors(port.dtype, count);
      if (!suits_registers) port.kind = Kind::kBuffer;
    }
  }

  // Opens the axis along which a tensor is gathered, and the first of a tensor
  // that is too large for anything else.
  void OpenAxes(size_t num_carried) {
    absl::flat_hash_map<ValueId, int64_t> gathered_along;
    Walk(request_.candidate.regions[0], [&](const Instruction& inner) {
      if (inner.opcode == Opcode::kOp &&
          inner.op->batching == Batching::kGather)
        gathered_along[inner.operands[0]] =
            inner.attributes.Get<int64_t>("axis", 0);
    });
    for (size_t i = 0; i < ports_.size(); ++i) {
      Port& port = ports_[i];
      const Shape& declared = function_.type(ids_[i]).shape;
      if (port.kind == Kind::kIgnored || port.shape.rank() < 1 ||
          (i < num_carried && port.kind != Kind::kBuffer))
        continue;
      const auto gathered = gathered_along.find(ids_[i]);
      int64_t axis = 0;
      if (i >= num_carried && gathered != gathered_along.end()) {
        axis = NormalizeAxis(gathered->second, port.shape.rank()).value_or(0);
      } else if (port.shape.num_elements() <= kMostComputedElements &&
                 !request_.values.empty()) {
        continue;
      }
      if (!declared.has_rank() ||
          declared[static_cast<int>(axis)] == kUnknownDim)
        Open(port, static_cast<int>(axis));
    }
  }

  Id ReadControl(size_t offset) {
    return builder_.Reload(ControlField(offset));
  }

  Id PointerOf(Port& port) {
    const Address cell = builder_.Reserve(8);
    port.offset = static_cast<int>(cell.offset);
    return builder_.Load(DType::kI64, cell);
  }

  Tensor Input(Port& port, bool is_carried) {
    Tensor tensor = {.dtype = port.dtype, .shape = port.shape};
    if (port.open_axis >= 0) {
      tensor.open_length =
          builder_.Load(DType::kI64, {Graph::kWorkspace, port.length_offset});
    }
    if (port.kind == Kind::kBuffer) {
      const Address cell = builder_.Reserve(8);
      port.offset = static_cast<int>(cell.offset);
      tensor.buffer = builder_.buffers().Add(cell);
      tensor.address = {builder_.buffers().bases.back()};
      return tensor;
    }
    if (port.open_axis < 0 &&
        (is_carried ? port.shape.num_elements() <= kMostComputedElements
                    : port.bytes <= kLargestCopiedInput)) {
      port.kind = is_carried ? Kind::kCarried : Kind::kCopy;
      tensor.address = builder_.Reserve(static_cast<int64_t>(port.bytes));
      port.offset = static_cast<int>(tensor.address.offset);
      return tensor;
    }
    tensor.address = {PointerOf(port)};
    return tensor;
  }

  bool Pin(ValueId id) {
    const size_t i = std::ranges::find(ids_, id) - ids_.begin();
    if (i >= request_.values.size()) return false;
    Port& port = ports_[i];
    if (port.kind != Kind::kCopy || !IsInteger(port.dtype) ||
        !port.pinned.is_none())
      return false;
    port.pinned = Value::CopyOf(port.dtype, port.shape,
                                request_.values[i]->data(), nullptr)
                      .value_or(Value());
    if (port.pinned.is_none()) return false;
    regions_.Define(id, {port.dtype, port.shape, &port.pinned});
    return true;
  }

  absl::Status Push(Port& list, Id cursor, const Tensor& row) {
    const int64_t count = row.shape.num_elements();
    if (!row.is_readable() || count == 0 || count > kMostComputedElements ||
        row.shape.rank() == kMaxRank)
      return Unsupported("its element is empty or too large");
    if (list.rows_per_iteration > 0 && list.shape != row.shape)
      return Unsupported("its elements differ in shape");
    if (builder_.is_full()) return Unsupported("the code would be too long");
    list.shape = row.shape;
    list.bytes = count * SizeOf(row.dtype);
    Store(row, {cursor,
                list.rows_per_iteration++ * static_cast<int64_t>(list.bytes)});
    return absl::OkStatus();
  }

  void Store(const Tensor& tensor, Address to) {
    builder_.StoreElements(builder_.ElementsOf(tensor), tensor.dtype, to);
  }

  std::vector<Id> OpPointers() {
    std::vector<Id> pointers;
    pointers.reserve(ports_.size());
    for (Port& port : ports_) pointers.push_back(PointerOf(port));
    return pointers;
  }

  absl::Status AddOp(const std::vector<Id>& pointers) {
    const Instruction& op = request_.candidate;
    const auto shape_of = [&](size_t i) {
      Shape shape = ports_[i].shape;
      if (ports_[i].open_axis == 0) shape[0] = routine_.group_rows;
      return shape;
    };
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (function_.values[ids_[i]].is_constant() && ports_[i].open_axis < 0)
        continue;
      regions_.Define(ids_[i], {.dtype = ports_[i].dtype,
                                .shape = shape_of(i),
                                .address = {pointers[i]}});
    }
    MLRT_RETURN_IF_ERROR(regions_.Add(op));
    for (size_t i = op.operands.size(); i < ports_.size(); ++i) {
      const Tensor& result = regions_.Get(ids_[i]);
      if (result.shape != shape_of(i) || !result.is_readable())
        return Unsupported("a result is too large");
      builder_.GuardAgainstNan(result.elements, result.dtype);
      Store(result, {pointers[i]});
    }
    if (builder_.has_calls()) return Unsupported("it would only call kernels");
    routine_.nanos = builder_.nanos();
    return absl::OkStatus();
  }

  absl::Status PlanGroups() {
    const Instruction& op = request_.candidate;
    const Shape& first_result = ports_[op.operands.size()].shape;
    const int64_t rows = first_result.is_scalar() ? 1 : first_result[0];
    int64_t row_bytes = 1;
    int64_t row_elements = 1;
    for (Port& port : ports_) {
      if (rows == 1 || port.shape.is_scalar() || port.shape[0] != rows)
        continue;
      row_bytes = std::max(row_bytes, static_cast<int64_t>(port.bytes) / rows);
      row_elements = std::max(row_elements, port.shape.num_elements() / rows);
      Open(port, 0);
    }
    const int64_t vector_bytes = builder_.Lanes(DType::kU8);
    const auto group =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(
            kVectorsInAGroup * vector_bytes / row_bytes, 2, vector_bytes)));
    if (rows < 2 * group || row_elements > kLongestGroupedRow)
      return Unsupported("its rows are few or long");
    // What holds for the fewest rows and the most holds for any. Between them,
    // a slice could not begin to cut rows off.
    const auto operands = absl::MakeSpan(ports_).first(op.operands.size());
    const auto of_group = ResultsByRow(function_, op, operands, group);
    if (!of_group ||
        of_group != ResultsByRow(function_, op, operands, Routine::kMostRows))
      return Unsupported("its rows depend on each other");
    routine_.group_rows = group;
    return absl::OkStatus();
  }

  const LoweringRequest& request_;
  const Function& function_;
  const std::vector<ValueId> ids_;
  Routine& routine_;
  std::vector<Port>& ports_;
  Builder builder_;
  const std::function<bool(ValueId)> pin_ = [this](ValueId id) {
    return Pin(id);
  };
  RegionLowering regions_;
  bool prefers_narrower_vectors_ = false;
};

absl::Status LowerLoop(const LoweringRequest& request, Routine& routine,
                       const LoopForm& form) {
  {
    RoutineLowering wide(request, routine);
    MLRT_RETURN_IF_ERROR(wide.Loop(form));
    if (!wide.prefers_narrower_vectors()) return wide.Finish();
  }
  RoutineLowering narrow(request, routine, kMostVectorBytes / 2);
  MLRT_RETURN_IF_ERROR(narrow.Loop(form));
  return narrow.Finish();
}

absl::Status LowerLoopOfAnyLength(const LoweringRequest& request,
                                  Routine& routine, bool has_buffers) {
  absl::Status status = LowerLoop(request, routine, {has_buffers, true});
  const auto is_open = [](const Port& port) { return port.open_axis >= 0; };
  if (status.ok() || std::ranges::none_of(routine.ports, is_open))
    return status;
  return LowerLoop(request, routine, {has_buffers, false});
}

}  // namespace

bool Port::AcceptsOther(const Value& value) const {
  if (kind == Kind::kIgnored || kind == Kind::kList) return true;
  if (!pinned.is_none()) return SameBits(value, pinned);
  return tag == 0 && shape.Covers(value.shape());
}

absl::Status Lower(const LoweringRequest& request, Routine& routine) {
  if (TargetVectorBytes() == 0)
    return Unsupported("native code needs a processor with AVX2");
  if (request.candidate.opcode != Opcode::kWhile) {
    absl::Status status = RoutineLowering(request, routine).OpByRows();
    if (status.ok()) return status;
    routine.group_rows = 0;
    return RoutineLowering(request, routine).WholeOp().ok() ? absl::OkStatus()
                                                            : status;
  }
  absl::Status status =
      LowerLoopOfAnyLength(request, routine, /*has_buffers=*/true);
  if (status.ok() ||
      std::ranges::count(routine.ports, Kind::kBuffer, &Port::kind) == 0)
    return status;
  // The first obstacle says more than that a tensor is too large to carry.
  return LowerLoopOfAnyLength(request, routine, /*has_buffers=*/false).ok()
             ? absl::OkStatus()
             : status;
}

absl::Status Explain(const Function& function, const Instruction& region,
                     int64_t rows) {
  MLRT_RETURN_IF_ERROR(CheckCandidate(function, region));
  const auto unpacked = [](const Instruction&) { return PackedOperands(); };
  Routine routine;
  return Lower({function, region, {}, unpacked, nullptr, rows}, routine);
}

}  // namespace mlrt::internal::native
