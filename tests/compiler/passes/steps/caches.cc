#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/compiler/passes/steps/step_layers.h"

namespace mlrt::internal {
namespace {

using absl::StrCat;

class Layer {
 public:
  explicit Layer(StepWriter& w)
      : w_(w),
        batch_(1 + w.Below(2)),
        heads_(1 + w.Below(2)),
        size_(2 + w.Below(2)),
        first_length_(w.Pick({0, 0, 1, 3})),
        new_rows_(w.Pick({1, 1, 2})) {}

  void Write() {
    const Cache keys = Grow();
    const Cache values = w_.OneIn(6) ? keys : Grow();
    // The errors of unused work may be dropped.
    for (int i = w_.Pick({may_fail_ ? 1 : 0, 1, 1, 1, 1, 2}); i > 0; --i)
      Attend(keys, values);
  }

 private:
  struct Cache {
    std::string name;
    bool has_time_first;
  };

  void MaybeAskShape(const Piece& x) {
    if (!w_.OneIn(5)) return;
    const bool asks_all = w_.OneIn(2);
    const std::string answer =
        asks_all
            ? w_.Op("shape", {x.name})
            : w_.Op("dim", {x.name},
                    StrCat("axis = ", w_.Axis(w_.Below(x.rank()), x.rank())));
    w_.Emit({w_.Op("sin", {w_.Op("cast", {answer}, "to = f32")}),
             {asks_all ? x.rank() : 1}});
  }

  void MaybeRead(const Piece& x) {
    MaybeAskShape(x);
    if (w_.OneIn(30))
      w_.Emit({w_.Op("reduce_sum", {w_.Op("mul", {x.name, "0.01"})}), {1}});
  }

  // It carries the cache, and adds rows of these dimensions along `axis`.
  Piece Append(const Dims& dims, int axis) {
    Dims type = dims;
    type[axis] = -1;
    for (int64_t& dim : type) dim = w_.OneIn(10) ? -1 : dim;
    Dims first = dims;
    first[axis] = first_length_;
    if (type != shared_type_ || first != shared_dims_ || w_.OneIn(2))
      shared_ = w_.OneIn(2) ? w_.Constant(first) : w_.Input(first, type);
    shared_type_ = type;
    shared_dims_ = first;
    const std::string state = w_.Carry(shared_, type);
    const Piece past = {w_.OneIn(6) ? w_.Op("concat", {state}) : state, dims};
    MaybeRead(past);
    const Piece rows = w_.Draw(dims);
    const Piece present =
        w_.OneIn(4)
            ? Overwrite(past, rows, axis)
            : w_.Concat(w_.OneIn(20) ? Pieces{rows, past} : Pieces{past, rows},
                        axis);
    w_.SetNext(state,
               w_.OneIn(6) ? w_.Op("concat", {present.name}) : present.name);
    MaybeRead(present);
    return {present.name, dims};
  }

  // Each sample may write at a place of its own, as with padded prompts.
  Piece Overwrite(const Piece& past, const Piece& rows, int axis) {
    const std::string attribute = StrCat("axis = ", axis);
    const std::string used = w_.Op("dim", {past.name}, attribute);
    Dims behind(rows.dims[0]);
    for (int64_t& count : behind) count = w_.Below(3);
    std::string starts = used;
    if (axis > 0 && w_.OneIn(2)) {
      starts = w_.Op("sub", {used, List(behind)});
      may_fail_ |= w_.OneIn(8);
      if (!may_fail_) starts = w_.Op("max", {starts, "0"});
    }
    const std::string length = w_.Op("add", {used, StrCat(new_rows_)});
    return {
        w_.Op("write_cache", {past.name, rows.name, starts, length}, attribute),
        rows.dims};
  }

  Cache Grow() {
    // The cache's axes, as those of [batch, heads, time, size].
    Dims order = w_.OneIn(3)   ? w_.Permutation(4)
                 : w_.OneIn(2) ? Dims{0, 1, 2, 3}
                               : Dims{0, 2, 1, 3};
    Piece x;
    if (w_.OneIn(4)) {
      order = {0, 2, 1, 3};
      x = Append({batch_, new_rows_, heads_ * size_}, 1);
      x = {w_.Op("reshape", {x.name, List({0, 0, heads_, size_})},
                 "copy_zeros = 1"),
           {batch_, new_rows_, heads_, size_}};
      MaybeRead(x);
    } else if (heads_ == 1 && w_.OneIn(2)) {
      order = {0, 1, 2, 3};
      const bool has_batch = batch_ > 1 || w_.OneIn(2);
      x = has_batch ? Append({batch_, new_rows_, size_}, 1)
                    : Append({new_rows_, size_}, 0);
      x = {w_.Op("unsqueeze", {x.name, has_batch ? "[-3]" : "[1, 0]"}),
           {batch_, 1, new_rows_, size_}};
      MaybeRead(x);
    } else {
      const Dims by_head = {batch_, heads_, new_rows_, size_};
      Dims dims;
      for (int64_t axis : order) dims.push_back(by_head[axis]);
      x = Append(dims, static_cast<int>(PlaceOf(order, 2)));
    }
    const bool has_time_first = w_.OneIn(2);
    Dims permutation;
    for (int64_t axis : has_time_first ? Dims{0, 2, 1, 3} : Dims{0, 1, 2, 3})
      permutation.push_back(PlaceOf(order, axis));
    if (!std::ranges::is_sorted(permutation)) {
      x = w_.Transpose(x, permutation);
      MaybeRead(x);
    }
    return {x.name, has_time_first};
  }

  static int64_t PlaceOf(const Dims& order, int64_t axis) {
    return std::ranges::find(order, axis) - order.begin();
  }

  void Attend(const Cache& keys, const Cache& values) {
    const int64_t group = w_.Pick({1, 1, 2});
    const Piece queries = w_.Draw({batch_, heads_ * group, new_rows_, size_});
    Names operands = {queries.name, keys.name, values.name};
    if (w_.OneIn(3)) {
      const std::string length = w_.Op(
          "dim", {keys.name}, keys.has_time_first ? "axis = 1" : "axis = 2");
      const std::string places = w_.Op("range", {"0", length, "1"});
      operands.push_back(w_.Op("sin", {w_.Op("cast", {places}, "to = f32")}));
      if (w_.OneIn(2)) operands.push_back(w_.Op("less", {places, "4"}));
      if (operands.size() > 4 && w_.OneIn(2))
        operands.emplace_back("[[[0, 3]]]");
    }
    const int time_first =
        (keys.has_time_first ? 2 : 0) + (values.has_time_first ? 4 : 0);
    w_.Emit({w_.Op("attention", operands,
                   StrCat("group = ", group, ", time_first = ", time_first)),
             queries.dims});
  }

  StepWriter& w_;
  const int64_t batch_;
  const int64_t heads_;
  const int64_t size_;
  const int64_t first_length_;
  const int64_t new_rows_;
  bool may_fail_ = false;
  // The first value of the cache before, which the next may share.
  std::string shared_;
  Dims shared_type_;
  Dims shared_dims_;
};

}  // namespace

void WriteCaches(StepWriter& w) { Layer(w).Write(); }

}  // namespace mlrt::internal
