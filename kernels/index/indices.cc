#include "kernels/index/indices.h"

#include <algorithm>
#include <cstdint>

#include "kernels/common/move_rules.h"
#include "runtime/base/status.h"

namespace mlrt::internal {

absl::Status IndexOutOfRange(int64_t index, int64_t length) {
  return Invalid("index ", index, " is out of range for an axis of length ",
                 length);
}

IndexSpace IndexSpace::OfAxis(const RuleContext& context, int axis,
                              bool allow_negative) {
  return {{context.shape(0)[axis]},
          context.shape(1).num_elements(),
          allow_negative};
}

IndexSpace IndexSpace::OfTuples(const RuleContext& context, int first) {
  const Shape& indices = context.shape(1);
  IndexSpace space;
  // Any number of empty tuples fit in no memory, and pick nothing from nothing.
  if (indices.back() == 0 && context.shape(0).num_elements() == 0) return space;
  space.num_tuples = indices.Product(0, indices.rank() - 1);
  for (int i = 0; i < indices.back(); ++i) {
    space.dims.push_back(context.shape(0)[first + i]);
  }
  return space;
}

bool IndexSpace::Contains(const Value* indices) const {
  if (indices == nullptr || !dims.is_static()) return false;
  const int64_t count = indices->num_elements();
  for (int64_t i = 0; i < count; ++i) {
    int64_t index = IndexAt(*indices, i);
    const int64_t length = dims[static_cast<int>(i % dims.rank())];
    if (!WrapIndex(index, length, allow_negative)) return false;
  }
  return true;
}

absl::Status Positions::Resolve(KernelCall& call, const IndexSpace& space) {
  if (space.num_tuples > kFew) {
    MLRT_ASSIGN_OR_RETURN(many_,
                          call.Scratch(space.num_tuples * sizeof(int64_t)));
    data_ = many_.mutable_data<int64_t>();
  }
  const Value& indices = call.operand(1);
  int64_t next = 0;
  for (int64_t tuple = 0; tuple < space.num_tuples; ++tuple) {
    if ((tuple + 1) % kElementsBetweenStops == 0) {
      MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    }
    int64_t position = 0;
    for (int64_t length : space.dims) {
      int64_t index = IndexAt(indices, next++);
      if (!WrapIndex(index, length, space.allow_negative)) {
        return IndexOutOfRange(index, length);
      }
      position = position * length + index;
    }
    data_[tuple] = position;
  }
  return absl::OkStatus();
}

absl::Status Positions::ResolveElements(KernelCall& call,
                                        const IndexSpace& space, int axis) {
  MLRT_RETURN_IF_ERROR(Resolve(call, space));
  const Shape& x = call.operand(0).shape();
  const Shape& indices = call.operand(1).shape();
  const int64_t axis_stride = x.Product(axis + 1, x.rank());
  int64_t strides[kMaxRank] = {};
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis) strides[i] = x.Product(i + 1, x.rank());
  }
  int64_t place[kMaxRank] = {};
  int64_t base = 0;
  for (int64_t element = 0; element < space.num_tuples; ++element) {
    data_[element] = base + data_[element] * axis_stride;
    for (int i = x.rank() - 1; i >= 0; --i) {
      base += strides[i];
      if (++place[i] < indices[i]) break;
      base -= place[i] * strides[i];
      place[i] = 0;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Shape> ShapeAtTuples(const RuleContext& context,
                                    int64_t batch_dims) {
  const Shape& x = context.shape(0);
  const Shape& indices = context.shape(1);
  if (!indices.has_rank()) return Shape::Unranked();
  if (batch_dims < 0 || batch_dims >= indices.rank()) {
    return Invalid("indices of shape ", indices, " have no axis for the ",
                   "tuples after ", batch_dims, " batch dimension(s)");
  }
  if (!x.has_rank() || indices.back() == kUnknownDim) return Shape::Unranked();
  if (batch_dims + indices.back() > x.rank()) {
    return Invalid("indices of shape ", indices,
                   " reach past the last axis of ", x);
  }
  Shape result = indices.WithoutAxis(indices.rank() - 1);
  for (int axis = 0; axis < batch_dims; ++axis) {
    if (result[axis] == kUnknownDim) result[axis] = x[axis];
    if (x[axis] != kUnknownDim && x[axis] != result[axis]) {
      return Invalid("the batch dimensions of ", x, " and ", indices,
                     " differ");
    }
  }
  const auto rest = x.dims().subspan(batch_dims + indices.back());
  MLRT_RETURN_IF_ERROR(CheckRank(result.rank() + std::ssize(rest)));
  for (int64_t dim : rest) result.push_back(dim);
  return result;
}

absl::StatusOr<Shape> ShapeAtElements(const RuleContext& context) {
  const Shape& x = context.shape(0);
  Shape result = context.shape(1);
  if (!x.has_rank()) return result;
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, x.rank()));
  bool fits = Refine(result, Shape::OfRank(x.rank()));
  for (int i = 0; fits && i < x.rank(); ++i) {
    fits = i == axis || x[i] == kUnknownDim || result[i] <= x[i];
  }
  if (fits) return result;
  return Invalid("indices of shape ", context.shape(1), " do not fit in ", x);
}

bool AxisIndicesMayFail(const RuleContext& context) {
  const absl::StatusOr<int> axis =
      AxisAttribute(context, std::max(context.shape(0).rank(), 0));
  const bool allow_negative =
      !context.Has("negative") || context.Int("negative") != 0;
  return !axis.ok() || !IndexSpace::OfAxis(context, *axis, allow_negative)
                            .Contains(context.constant(1));
}

bool TupleIndicesMayFail(const RuleContext& context) {
  const int64_t first =
      context.Has("batch_dims") ? context.Int("batch_dims") : 0;
  const absl::StatusOr<Shape> shape = ShapeAtTuples(context, first);
  return !shape.ok() || !shape->has_rank() ||
         !IndexSpace::OfTuples(context, static_cast<int>(first))
              .Contains(context.constant(1));
}

}  // namespace mlrt::internal
