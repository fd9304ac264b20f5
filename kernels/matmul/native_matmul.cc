#include "kernels/matmul/native_matmul.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/common/native_folds.h"
#include "kernels/common/native_forms.h"
#include "kernels/matmul/matrices.h"
#include "runtime/op/native/context.h"

namespace mlrt::internal {
namespace {

using native::Builder;
using native::Element;
using native::Elements;
using native::Id;
using native::Op;

// Past this many multiply-adds of vectors, the kernel's loops are as fast.
constexpr int64_t kMostVectorProducts = 288;

class SmallProduct {
 public:
  explicit SmallProduct(NativeContext& context)
      : builder_(context.builder()),
        dtype_(context.dtype(0)),
        a_(context.elements(0)),
        b_(context.elements(1)) {
    const RightOperand right(context);
    const Batch batch(context.shape(0), context.shape(1));
    depth_ = right.depth;
    b_step_ = right.is_transposed ? 1 : right.columns;
    for (int64_t matrix = 0; matrix < batch.size(); ++matrix) {
      const Batch::Operands at = batch.At(matrix);
      for (int64_t i = 0; i < batch.rows(); ++i) {
        for (int64_t j = 0; j < right.columns; ++j) {
          starts_.emplace_back((at.a * batch.rows() + i) * depth_,
                               at.b * depth_ * right.columns +
                                   j * (right.is_transposed ? depth_ : 1));
        }
      }
    }
  }

  Elements OfIntegers() {
    Elements sums;
    for (const auto& [a, b] : starts_) {
      Id sum = builder_.Constant(0);
      for (int64_t k = 0; k < depth_; ++k) {
        const Id x = builder_.IntegerOf(a_[a + k], dtype_);
        const Id y = builder_.IntegerOf(b_[b + k * b_step_], dtype_);
        sum = builder_.Integer(Op::kAdd, sum, builder_.Integer(Op::kMul, x, y));
      }
      sums.push_back(builder_.OfInteger(builder_.Wrap(dtype_, sum)));
    }
    return sums;
  }

  // For each result, `lanes` chains of multiply-adds over the terms from
  // `begin` up to `end`. Chain i takes the terms begin + i, begin + i + lanes
  // and so on, and is absent if there is none.
  Elements Chains(int64_t lanes, int64_t begin, int64_t end) {
    Elements chains(starts_.size() * lanes);
    Elements x;
    Elements y;
    Elements sums;
    for (int64_t k = begin; k < end; k += lanes) {
      const int64_t count = std::min(lanes, end - k);
      x.clear();
      y.clear();
      sums.clear();
      for (int64_t n = 0; n < std::ssize(starts_); ++n) {
        for (int64_t i = 0; i < count; ++i) {
          x.push_back(a_[starts_[n].first + k + i]);
          y.push_back(b_[starts_[n].second + (k + i) * b_step_]);
          sums.push_back(k == begin ? Element::Constant(0)
                                    : chains[n * lanes + i]);
        }
      }
      sums = builder_.Map(dtype_, {{x}, {y}, {sums}},
                          [&](native::VectorType type, const Id* in) {
                            return builder_.Vector(Op::kMulAdd, type, in[0],
                                                   in[1], in[2]);
                          });
      for (int64_t n = 0; n < std::ssize(starts_); ++n)
        std::copy_n(sums.begin() + n * count, count,
                    chains.begin() + n * lanes);
    }
    return chains;
  }

  Elements InRuns(int64_t length) {
    Elements totals = Chains(1, 0, std::min(length, depth_));
    for (int64_t k = length; k < depth_; k += length) {
      totals = builder_.Map(Op::kAdd, dtype_, totals,
                            Chains(1, k, std::min(k + length, depth_)));
    }
    return totals;
  }

  Elements InLanes() {
    const int64_t lanes = builder_.Lanes(dtype_);
    NativeFold fold(builder_, simd::BinaryOp::kAdd, dtype_);
    const Elements sums = fold.JoinHalvesThenPairs(Chains(lanes, 0, depth_));
    // The kernel fills its last vectors with zeros.
    return depth_ % lanes == 0 ? sums : fold.AddZero(sums);
  }

 private:
  Builder& builder_;
  const DType dtype_;
  const Elements a_;
  const Elements b_;
  int64_t depth_;
  int64_t b_step_;
  // For each result, where its first term is in `a_` and in `b_`.
  std::vector<std::pair<int64_t, int64_t>> starts_;
};

}  // namespace

void AddSmallProduct(NativeContext& context, Summation summation) {
  const DType dtype = context.dtype(0);
  if (!context.is_small() || context.dtype(1) != dtype) return;
  const int64_t results = context.result().shape.num_elements();
  const int64_t depth = context.shape(0).back();
  if (!IsFloat(dtype)) {
    if (results * depth <= 2 * kMostNativeIntegers)
      context.SetResult(SmallProduct(context).OfIntegers());
    return;
  }
  const bool sums_in_lanes = summation == Summation::kInLanes;
  const int64_t lanes = context.builder().Lanes(dtype);
  const auto vectors = [&](int64_t count) { return (count - 1) / lanes + 1; };
  if ((sums_in_lanes ? vectors(results * depth) : vectors(results) * depth) >
      kMostVectorProducts)
    return;
  SmallProduct product(context);
  context.SetResult(sums_in_lanes
                        ? product.InLanes()
                        : product.InRuns(summation == Summation::kInRuns
                                             ? simd::RunLength(depth)
                                             : depth));
}

}  // namespace mlrt::internal
