// The ops that reshape, reorder, cut, join, repeat and pad tensors.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "tests/kernels/move_testing.h"
#include "tests/support/matchers.h"

namespace mlrt::internal {
namespace {

constexpr int kTrials = 200;
constexpr int64_t kAny = kUnknownDim;

Type F32(const Shape& shape) { return Type::TensorOf(DType::kF32, shape); }
Type Vector(int64_t size) { return Type::TensorOf(DType::kI64, {size}); }

// Small shapes, then some that are copied in several tiles.
std::vector<Value> Samples(Dice& dice, int least_rank = 0) {
  std::vector<Value> samples;
  samples.reserve(kTrials);
  for (int i = 0; i < kTrials; ++i) {
    samples.push_back(dice.Tensor(dice.AnyShape(least_rank)));
  }
  for (const Shape& shape :
       {Shape{301, 270}, Shape{2, 40001}, Shape{3, 70, 5, 41}, Shape{40001}}) {
    samples.push_back(dice.Tensor(DType::kF64, shape));
  }
  return samples;
}

TEST(ShapeOpsTest, MeasureATensor) {
  const Value x = Iota({2, 0, 5});
  EXPECT_TRUE(Gives(Apply("shape", {x}), Ints({2, 0, 5})));
  EXPECT_TRUE(Gives(Apply("shape", {Int(7)}), Ints({})));
  EXPECT_TRUE(Gives(Apply("size", {Iota({2, 3})}), Int(6)));
  EXPECT_TRUE(Gives(Apply("dim", {x}, {{"axis", -1}}), Int(5)));
  EXPECT_THAT(Apply("dim", {x}, {{"axis", 3}}), FailsWith("out of range"));
}

TEST(ShapeOpsTest, KeepTheElementsInOrder) {
  const Value x = Iota({2, 1, 6});
  const Attributes copy = {{"copy_zeros", 1}};
  EXPECT_TRUE(Gives(Apply("reshape", {x, Ints({3, -1})}), Iota({3, 4})));
  EXPECT_TRUE(Gives(Apply("reshape", {x, Ints({0, -1})}, copy), Iota({2, 6})));
  EXPECT_TRUE(Gives(Apply("reshape", {Iota({0, 3, 4}), Ints({0, -1})}, copy),
                    Iota({0, 12})));
  EXPECT_TRUE(Gives(Apply("reshape", {Iota({1}), Ints({})}), Int(0)));
  EXPECT_TRUE(Gives(Apply("flatten", {x}, {{"axis", 3}}), Iota({12, 1})));
  EXPECT_TRUE(Gives(Apply("flatten", {x}, {{"axis", -1}}), Iota({2, 6})));
  EXPECT_TRUE(Gives(Apply("squeeze", {x}), Iota({2, 6})));
  EXPECT_TRUE(Gives(Apply("squeeze", {x, Int(-2)}), Iota({2, 6})));
  EXPECT_TRUE(Gives(Apply("squeeze", {x, Ints({})}), x));
  EXPECT_TRUE(
      Gives(Apply("unsqueeze", {x, Ints({-1, 0})}), Iota({1, 2, 1, 6, 1})));
  EXPECT_TRUE(
      Gives(Apply("ensure_shape", {x}, {{"shape", Index{2, -1, 6}}}), x));
}

TEST(ShapeOpsTest, ReshapeMaySkipZeros) {
  const Attributes skip = {{"skip_zeros", int64_t{1}}};
  EXPECT_TRUE(Gives(Apply("reshape", {Iota({0, 2, 3}), Ints({0, -1})}, skip),
                    Iota({0, 6})));
  EXPECT_THAT(Apply("reshape", {Iota({2}), Ints({0, -1})}, skip),
              FailsWith("elements differ"));
}

TEST(ShapeOpsTest, MatchDoesNotBroadcastTheAxesThatItChecks) {
  const Attributes last = {{"last_axes", Index{-1}}};
  EXPECT_TRUE(Gives(Apply("match_shape", {Iota({2}), Iota({2})}), Iota({2})));
  EXPECT_TRUE(Gives(Apply("match_shape", {Iota({2}), Iota({1, 2})}, last),
                    Iota({1, 2})));
  EXPECT_THAT(Apply("match_shape", {Iota({2}), Iota({1, 2})}),
              FailsWith("do not match"));
  EXPECT_THAT(Apply("match_shape", {Iota({2}), Iota({1})}, last),
              FailsWith("do not match"));
}

TEST(RequireTest, ShowsTensorsInItsMessage) {
  const auto fail = [](const Index& places) {
    return Apply("require", {Int(0), Value::Of(false), Iota({5}), Int(-7)},
                 {{"message", std::string("() and ()")}, {"places", places}});
  };
  EXPECT_THAT(fail({1, 8}), FailsWith("(0 1 2...) and (-7)"));
  EXPECT_THAT(fail({1, 10}), FailsWith("a place in the message"));
  EXPECT_THAT(fail({1}), FailsWith("a place in the message"));
}

TEST(LayoutTest, RefusesWhatCannotBe) {
  struct Case {
    const char* op;
    std::vector<Value> others;
    const char* error;
    Attributes attributes;
  };
  const Case cases[] = {
      {"reshape", {Ints({4})}, "elements differ"},
      {"reshape", {Ints({4, -1})}, "do not divide"},
      {"reshape", {Ints({-1, -1})}, "only one"},
      {"reshape", {Ints({0, -1})}, "could be anything"},
      {"reshape", {Ints({INT64_MAX, INT64_MAX, -1})}, "2^48"},
      {"reshape", {Ints(Index(9, 1))}, "rank 9"},
      {"reshape", {Ints({0, 0, 0})}, "to copy", {{"copy_zeros", 1}}},
      {"reshape", {Iota({1, 1})}, "a scalar or a vector"},
      {"squeeze", {Int(0)}, "cannot squeeze"},
      {"unsqueeze", {Ints({0, -4})}, "named twice"},
      {"unsqueeze", {Iota({7})}, "rank 9"},
      {"ensure_shape", {}, "does not fit [?,4]", {{"shape", Index{-1, 4}}}},
      {"transpose", {}, "named twice", {{"perm", Index{1, 1}}}},
      {"transpose", {}, "the rank is 2", {{"perm", Index{0}}}},
      {"expand", {Ints({2})}, "do not broadcast"},
      {"expand", {Ints({int64_t{1} << 48, 1, 1})}, "2^48"},
      {"tile", {Ints({2})}, "needs 2 repeats"},
      {"tile", {Ints({1, -1})}, "negative"},
      {"concat", {Iota({2, 4})}, "cannot join"},
      {"concat", {Value::Of(1.0F)}, "a tensor of i64"},
      {"split", {Ints({3})}, "add up to 3"},
      {"split", {Ints({1, 1})}, "2 sizes for 1"},
      {"slice", {Int(0), Int(1), Int(0), Int(0)}, "step cannot be 0"},
      {"slice", {Ints({0, 0}), Int(1)}, "differ in length"},
      {"reverse", {Int(INT64_MIN)}, "out of range"},
      {"pad", {Ints({1, 1}), Int(0)}, "expected 4 pads"},
      {"pad", {Ints({INT64_MAX, 1}), Int(0), Int(0)}, "cannot pad"},
      {"pad", {Ints({-2, -1}), Int(0), Int(0)}, "cannot pad"},
      {"pad", {Ints({-2, 1}), Int(0), Int(0)}, "constant", {{"mode", "edge"}}},
      {"pad", {Ints({}), Int(0)}, "unknown mode", {{"mode", "mirror"}}},
  };
  for (Case c : cases) {
    c.others.insert(c.others.begin(), Iota({2, 3}));
    EXPECT_THAT(Apply(c.op, c.others, c.attributes), FailsWith(c.error))
        << c.op;
  }
}

TEST(LayoutTest, RulesKeepWhatIsKnown) {
  const Type x = F32({kAny, 4, 6});
  EXPECT_EQ(Infer("reshape", {x, Ints({0, -1})}, {{"copy_zeros", 1}}),
            "f32[?,24]");
  EXPECT_EQ(Infer("reshape", {x, Vector(2)}), "f32[?,?]");
  EXPECT_EQ(Infer("squeeze", {x, Int(0)}), "f32[4,6]");
  EXPECT_EQ(Infer("concat", {x, F32({3, 1, kAny})}, {{"axis", 1}}),
            "f32[3,5,6]");
  EXPECT_EQ(Infer("slice", {x, Vector(1), Vector(1), Int(1)}), "f32[?,?,6]");
  EXPECT_EQ(Infer("expand", {x, Vector(4)}), "f32[?,?,4,6]");
  EXPECT_EQ(Infer("pad", {x, Vector(2), F32({}), Int(-1)}), "f32[?,4,?]");
  EXPECT_EQ(Infer("transpose", {x}), "f32[6,4,?]");
}

TEST(LayoutTest, LargeResultsShareBytesThatDoNotMove) {
  const Value x = Iota({1, 64, 64});
  EXPECT_EQ(Consume("reshape", x, {Int(-1)}).data(), x.data());
  EXPECT_EQ(Consume("move_axis", x, {}, {{"from", 0}, {"to", 2}}).data(),
            x.data());
  EXPECT_EQ(Consume("expand", x, {Ints({1, 1, 1, 64})}).data(), x.data());
  const Value input = *Value::External(x.dtype(), {64, 64}, x.data(), nullptr);
  EXPECT_EQ(Consume("slice", input, {Int(8), Int(40)}).data(),
            ElementAt(input, {8, 0}));
}

TEST(TransposeTest, MatchesTheModel) {
  Dice dice;
  for (const Value& x : Samples(dice)) {
    const int rank = x.shape().rank();
    const Index perm = rank == 2 ? Index{1, 0} : dice.Permutation(rank);
    Shape shape;
    for (int64_t axis : perm) shape.push_back(x.shape().dims()[axis]);
    const Value expected = Build(x.dtype(), shape, [&](const Index& index) {
      Index source(rank);
      for (int i = 0; i < rank; ++i) source[perm[i]] = index[i];
      return ElementAt(x, source);
    });
    ASSERT_TRUE(Gives(Apply("transpose", {x}, {{"perm", perm}}), expected));
    if (rank == 0) continue;
    const int from = dice.Below(rank);
    const int to = dice.Below(rank);
    Index moved = Iota({rank}).ToInts();
    moved.erase(moved.begin() + from);
    moved.insert(moved.begin() + to, from);
    ASSERT_TRUE(Gives(Apply("move_axis", {x}, {{"from", from}, {"to", to}}),
                      *Apply("transpose", {x}, {{"perm", moved}})));
  }
}

TEST(SliceTest, MatchesTheModel) {
  Dice dice;
  for (const Value& x : Samples(dice)) {
    Shape shape = x.shape();
    Index axes = dice.Permutation(shape.rank());
    axes.resize(std::min<size_t>(axes.size(), dice.Between(1, 3)));
    Index starts, ends, steps;  // NOLINT(readability-isolate-declaration)
    for (int64_t axis : axes) {
      int64_t& length = shape[static_cast<int>(axis)];
      const int64_t step = dice.Between(1, 3) * (dice.Below(2) == 0 ? 1 : -1);
      const int64_t low = dice.Between(0, length / 2);
      const int64_t high = dice.Between(length / 2, length);
      starts.push_back(step > 0 ? low : high - 1 - length);
      ends.push_back(step > 0 ? high : low - 1 - length);
      steps.push_back(step);
      length = (high - low + std::abs(step) - 1) / std::abs(step);
      if (high == 0 && step < 0)
        length = std::min<int64_t>(x.shape().dims()[axis], 1);
    }
    const Value expected = Build(x.dtype(), shape, [&](Index index) {
      for (size_t i = 0; i < axes.size(); ++i) {
        const int64_t wrap = steps[i] < 0 ? x.shape().dims()[axes[i]] : 0;
        index[axes[i]] =
            std::max<int64_t>(starts[i] + wrap, 0) + index[axes[i]] * steps[i];
      }
      return ElementAt(x, index);
    });
    ASSERT_TRUE(Gives(
        Apply("slice", {x, Ints(starts), Ints(ends), Ints(axes), Ints(steps)}),
        expected));

    const Value reversed = Build(x.dtype(), x.shape(), [&](Index index) {
      for (int64_t axis : axes) {
        index[axis] = x.shape().dims()[axis] - 1 - index[axis];
      }
      return ElementAt(x, index);
    });
    ASSERT_TRUE(Gives(Apply("reverse", {x, Ints(axes)}), reversed));
  }
}

TEST(SliceTest, ClampsExtremeBounds) {
  const auto slice = [](int64_t start, int64_t end, int64_t step) {
    return Apply("slice", {Iota({3}), Int(start), Int(end), Int(0), Int(step)});
  };
  EXPECT_TRUE(Gives(slice(INT64_MIN, INT64_MAX, 1), Ints({0, 1, 2})));
  EXPECT_TRUE(Gives(slice(INT64_MAX, INT64_MIN, -1), Ints({2, 1, 0})));
  EXPECT_TRUE(Gives(slice(INT64_MAX, INT64_MIN, INT64_MIN), Ints({2})));
  EXPECT_TRUE(Gives(slice(1, INT64_MAX, INT64_MAX), Ints({1})));
  EXPECT_TRUE(Gives(slice(2, 1, 1), Ints({})));
  EXPECT_TRUE(Gives(Apply("slice", {Iota({3}), Int(1), Value::Of(UINT64_MAX)}),
                    Ints({1, 2})));
}

TEST(RepeatTest, MatchesTheModel) {
  Dice dice;
  for (const Value& x : Samples(dice)) {
    const int rank = x.shape().rank();
    const auto repeated = [&](const Shape& shape) {
      return Build(x.dtype(), shape, [&](Index index) {
        index.erase(index.begin(), index.end() - rank);
        for (int i = 0; i < rank; ++i) index[i] %= x.shape()[i];
        return ElementAt(x, index);
      });
    };
    Index repeats, target;  // NOLINT(readability-isolate-declaration)
    Shape tiled, expanded;  // NOLINT(readability-isolate-declaration)
    if (rank < kMaxRank) {
      target.push_back(2);
      expanded.push_back(2);
    }
    for (int64_t length : x.shape()) {
      repeats.push_back(dice.Below(30) == 0 ? 0 : dice.Between(1, 2));
      tiled.push_back(length * repeats.back());
      target.push_back(length == 1 ? repeats.back() : 1);
      expanded.push_back(length * target.back());
    }
    ASSERT_TRUE(Gives(Apply("tile", {x, Ints(repeats)}), repeated(tiled)));
    ASSERT_TRUE(Gives(Apply("expand", {x, Ints(target)}), repeated(expanded)));
  }
  EXPECT_TRUE(
      Gives(Apply("expand", {Int(7), Int(70001)}), Ints(Index(70001, 7))));
}

TEST(ConcatTest, UndoesSplit) {
  Dice dice;
  for (const Value& x : Samples(dice, 1)) {
    const int axis = dice.Below(x.shape().rank());
    const int64_t length = x.shape()[axis];
    const int64_t first = dice.Between(0, length);
    const int64_t last = dice.Between(0, length - first);
    ASSERT_OK_AND_ASSIGN(
        const auto parts,
        ApplyAll("split", {x, Ints({first, -1, last})}, {{"axis", axis}}, 3));
    ASSERT_TRUE(
        Gives(Apply("slice", {x, Int(first), Int(length - last), Int(axis)}),
              parts[1]));
    ASSERT_TRUE(Gives(Apply("concat", parts, {{"axis", axis}}), x));
  }
}

TEST(SplitTest, MakesEqualPartsAndASmallerLastOne) {
  ASSERT_OK_AND_ASSIGN(auto parts, ApplyAll("split", {Iota({6})}, {}, 3));
  EXPECT_TRUE(Gives(parts[1], Ints({2, 3})));
  ASSERT_OK_AND_ASSIGN(parts, ApplyAll("split", {Iota({7})}, {}, 3));
  EXPECT_TRUE(Gives(parts[1], Ints({3, 4, 5})));
  EXPECT_TRUE(Gives(parts[2], Ints({6})));
  EXPECT_THAT(ApplyAll("split", {Iota({5})}, {}, 4), FailsWith("cannot split"));
}

TEST(ConcatTest, GrowsACacheInPlace) {
  const Value all = Iota({2000, 128});
  Value cache = Iota({0, 128});
  int moves = 0;
  for (int64_t i = 0; i < 2000; ++i) {
    const void* before = cache.data();
    cache = Consume("concat", std::move(cache),
                    {Consume("gather", all, {Ints({i})})});
    moves += cache.data() != before ? 1 : 0;
  }
  EXPECT_TRUE(Gives(cache, all));
  EXPECT_LT(moves, 20);
}

TEST(PadTest, HasFiveModes) {
  const auto pad = [](const char* mode, int64_t before, int64_t after) {
    return Apply("pad", {Iota({3}), Ints({before, after}), Int(9)},
                 {{"mode", mode}});
  };
  EXPECT_TRUE(Gives(pad("constant", 1, 2), Ints({9, 0, 1, 2, 9, 9})));
  EXPECT_TRUE(Gives(pad("constant", -4, 3), Ints({9, 9})));
  EXPECT_TRUE(Gives(pad("edge", 2, 1), Ints({0, 0, 0, 1, 2, 2})));
  EXPECT_TRUE(Gives(pad("wrap", 4, 1), Ints({2, 0, 1, 2, 0, 1, 2, 0})));
  EXPECT_TRUE(Gives(pad("reflect", 4, 1), Ints({0, 1, 2, 1, 0, 1, 2, 1})));
  EXPECT_TRUE(Gives(pad("symmetric", 4, 1), Ints({2, 2, 1, 0, 0, 1, 2, 2})));
  EXPECT_TRUE(Gives(pad("wrap", -1, 2), Ints({1, 2, 1, 2})));
}

TEST(PadTest, MatchesTheModel) {
  Dice dice;
  for (const Value& x : Samples(dice)) {
    const int rank = x.shape().rank();
    const bool is_edge = x.num_elements() > 0 && dice.Below(2) == 0;
    const Value value = dice.Tensor(x.dtype(), {});
    Index pads(2 * static_cast<size_t>(rank));
    Shape shape = x.shape();
    for (int i = 0; i < 2 * rank; ++i) {
      const int64_t least = is_edge || shape[i % rank] == 0 ? 0 : -1;
      if (dice.Below(rank) < 2) pads[i] = dice.Between(least, 2);
      shape[i % rank] += pads[i];
    }
    const Value expected = Build(x.dtype(), shape, [&](Index index) {
      for (int i = 0; i < rank; ++i) {
        const int64_t place = index[i] - pads[i];
        index[i] = std::max<int64_t>(std::min(place, x.shape()[i] - 1), 0);
        if (!is_edge && (place < 0 || place >= x.shape()[i]))
          return value.data();
      }
      return ElementAt(x, index);
    });
    ASSERT_TRUE(Gives(Apply("pad", {x, Ints(pads), value},
                            {{"mode", is_edge ? "edge" : "constant"}}),
                      expected));
  }
}

}  // namespace

}  // namespace mlrt::internal
