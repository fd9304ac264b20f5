// The ops on lists and optionals.

#include <cstdint>
#include <utility>
#include <vector>

#include "tests/kernels/move_testing.h"
#include "tests/support/matchers.h"

namespace mlrt::internal {
namespace {

Value ListOf(const std::vector<Value>& elements) {
  Value list = Apply("list_new", {Int(2)}, {{"dtype", DType::kI64}}).value();
  for (const Value& element : elements) {
    list = Consume("list_push", std::move(list), {element});
  }
  return list;
}

absl::StatusOr<Value> Stacked(const absl::StatusOr<Value>& list) {
  return list.ok() ? Apply("list_stack", {*list}) : list;
}

TEST(ListOpsTest, ChangeACopyOfASharedList) {
  const Value list = ListOf({Int(0), Int(1), Int(2)});
  const auto edit = [&](const char* op, std::vector<Value> operands) {
    operands.insert(operands.begin(), list);
    return Stacked(Apply(op, operands));
  };
  EXPECT_TRUE(Gives(edit("list_push", {Int(9)}), Ints({0, 1, 2, 9})));
  EXPECT_TRUE(Gives(edit("list_push_rows", {Ints({3, 4})}), Iota({5})));
  EXPECT_TRUE(Gives(edit("list_set", {Int(1), Int(9)}), Ints({0, 9, 2})));
  EXPECT_TRUE(Gives(edit("list_insert", {Int(3), Int(9)}), Ints({0, 1, 2, 9})));
  EXPECT_TRUE(
      Gives(edit("list_insert", {Int(-3), Int(9)}), Ints({9, 0, 1, 2})));
  EXPECT_TRUE(Gives(edit("list_erase", {Int(1)}), Ints({0, 2})));
  EXPECT_TRUE(Gives(edit("list_erase", {Int(-1)}), Ints({0, 1})));
  EXPECT_TRUE(Gives(edit("list_resize", {Int(1)}), Ints({0})));
  EXPECT_THAT(edit("list_set", {Int(-1), Int(9)}), FailsWith("index -1"));
  EXPECT_THAT(edit("list_insert", {Int(4), Int(9)}), FailsWith("index 4"));
  EXPECT_THAT(edit("list_erase", {Int(-4)}), FailsWith("index -4"));
  EXPECT_THAT(edit("list_resize", {Int(-1)}), FailsWith("cannot have -1"));
  EXPECT_THAT(edit("list_push_rows", {Int(1)}), FailsWith("no rows"));
  EXPECT_THAT(edit("list_push", {Value::Of(1.0F)}), FailsWith("tensor of i64"));
  EXPECT_TRUE(Gives(Stacked(list), Iota({3})));
  EXPECT_TRUE(Gives(Apply("list_size", {list}), Int(3)));
  EXPECT_TRUE(Gives(Apply("list_get", {list, Int(-1)}), Int(2)));
  EXPECT_THAT(Apply("list_get", {list, Int(3)}), FailsWith("index 3"));
  EXPECT_THAT(Apply("list_get", {list, Ints({})}), FailsWith("single number"));
}

TEST(ListOpsTest, MayRefuseNegativeIndicesAndSecondWrites) {
  const Value list = Consume("list_resize", ListOf({Int(7)}), {Int(2)});
  const Attributes once = {{"once", int64_t{1}}};
  EXPECT_THAT(Apply("list_get", {list, Int(-2)}, {{"negative", int64_t{0}}}),
              FailsWith("index -2"));
  EXPECT_THAT(Apply("list_set", {list, Int(0), Int(9)}, once),
              FailsWith("already been written"));
  EXPECT_TRUE(Gives(Stacked(Apply("list_set", {list, Int(1), Int(9)}, once)),
                    Ints({7, 9})));
}

TEST(ListOpsTest, JoinRowsFindsTheLengthsOfUnsetElements) {
  const Value list = Consume("list_resize", ListOf({Ints({7, 8})}), {Int(2)});
  const auto join = [&](const Value& shape, const Value& lengths) {
    return ApplyAll("list_join_rows", {list, shape, lengths}, {}, 2).value();
  };
  EXPECT_TRUE(Gives(join(Int(-1), Ints({}))[0], Ints({7, 8, 0, 0})));
  EXPECT_TRUE(Gives(join(Ints({-1}), Ints({2, 1}))[0], Ints({7, 8, 0})));
  EXPECT_TRUE(Gives(join(Ints({-1}), Ints({2, 1}))[1], Ints({2, 1})));
  EXPECT_TRUE(Gives(join(Ints({2}), Ints({2, 1}))[1], Ints({2, 2})));
}

TEST(ListOpsTest, UnsetElementsCannotBeRead) {
  Value list = Consume("list_resize", ListOf({}), {Int(2)});
  list = Consume("list_set", std::move(list), {Int(1), Ints({2, 3})});
  EXPECT_THAT(Apply("list_get", {list, Int(0)}), FailsWith("never set"));
  EXPECT_THAT(Stacked(list), FailsWith("element 0 of the list was never set"));
  EXPECT_THAT(Apply("list_concat", {list}), FailsWith("never set"));
  list = Consume("list_set", std::move(list), {Int(0), Ints({0, 1})});
  EXPECT_TRUE(Gives(Stacked(list), Iota({2, 2})));
}

TEST(ListOpsTest, UnsetElementsAreZerosOfAnElementShape) {
  Value list = Consume("list_resize", ListOf({}), {Int(2)});
  EXPECT_TRUE(
      Gives(Apply("list_get", {list, Int(0), Ints({2})}), Ints({0, 0})));
  EXPECT_THAT(Apply("list_stack", {list, Ints({-1})}), FailsWith("no element"));
  list = Consume("list_set", std::move(list), {Int(1), Int(7)});
  EXPECT_TRUE(Gives(Apply("list_stack", {list, Int(-1)}), Ints({0, 7})));
  EXPECT_THAT(Apply("list_stack", {list, Ints({2})}), FailsWith("element 1"));
  EXPECT_TRUE(
      Gives(Apply("list_stack", {ListOf({}), Ints({3})}), Iota({0, 3})));
}

TEST(ListOpsTest, StackNeedsOneShape) {
  EXPECT_THAT(Stacked(ListOf({Iota({2}), Iota({3})})), FailsWith("element 1"));
  EXPECT_THAT(Stacked(ListOf({Iota({1, 1, 1, 1, 1, 1, 1, 1})})),
              FailsWith("rank 9"));
  EXPECT_THAT(Stacked(ListOf({})), FailsWith("empty list"));
  EXPECT_TRUE(
      Gives(Apply("list_stack", {ListOf({})}, {{"empty_shape", Index{2, 3}}}),
            Iota({0, 2, 3})));
}

TEST(ListOpsTest, StackHandsOverTheRows) {
  Value rows = Iota({3, 2});
  const Value list = Consume("list_push_rows", ListOf({}), {rows});
  EXPECT_EQ(Consume("list_stack", list, {}).data(), rows.data());
}

TEST(ListOpsTest, ConcatUndoesSplit) {
  const Value x = Iota({2, 5});
  const Attributes last = {{"axis", -1}};
  const std::pair<std::vector<Value>, int64_t> cases[] = {
      {{x}, 5},
      {{x, Int(2)}, 3},
      {{x, Int(INT64_MAX)}, 1},
      {{x, Ints({1, 0, -1})}, 3}};
  for (const auto& [operands, count] : cases) {
    ASSERT_OK_AND_ASSIGN(const Value list, Apply("list_split", operands, last));
    EXPECT_TRUE(Gives(Apply("list_size", {list}), Int(count)));
    EXPECT_TRUE(Gives(Apply("list_concat", {list}, last), x));
  }
  EXPECT_THAT(Apply("list_split", {x, Int(0)}), FailsWith("size 0"));
  EXPECT_THAT(Apply("list_split", {x, Ints({1})}), FailsWith("add up to 1"));
  EXPECT_THAT(Apply("list_concat", {ListOf({})}), FailsWith("empty list"));
  EXPECT_THAT(Apply("list_concat", {ListOf({x, Iota({2, 4})})}),
              FailsWith("cannot join"));
}

TEST(ListOpsTest, TypesFollowTheElements) {
  const Type vacant = Type::EmptyList(DType::kI64);
  const Type list = Type::ListOf(DType::kI64, {2, 3});
  const Attributes empty = {{"empty_shape", Index{2, 0}}};
  EXPECT_EQ(Infer("list_new", {}, {{"dtype", DType::kF32}}), "list<f32[!]>");
  EXPECT_EQ(Infer("list_push", {vacant, Iota({2})}), "list<i64[2]>");
  EXPECT_EQ(Infer("list_push", {list, Iota({2, 4})}), "list<i64[2,?]>");
  EXPECT_EQ(Infer("list_push_rows", {vacant, Iota({2})}), "list<i64>");
  EXPECT_EQ(Infer("list_resize", {vacant, Int(2)}), "list<i64[!]>");
  EXPECT_EQ(Infer("list_get", {vacant, Int(0)}), "i64[*]");
  EXPECT_EQ(Infer("list_stack", {list}), "i64[?,2,3]");
  EXPECT_EQ(Infer("list_stack", {list}, empty), "i64[?,2,?]");
  EXPECT_EQ(Infer("list_stack", {vacant}, empty), "i64[0,2,0]");
  EXPECT_EQ(Infer("list_split", {Iota({4, 3}), Int(2)}), "list<i64[2,3]>");
  EXPECT_EQ(Infer("list_split", {Iota({5, 3}), Int(2)}), "list<i64[?,3]>");
}

TEST(OptionalOpsTest, HoldAValueOrNone) {
  const Attributes of_lists = {{"dtype", DType::kF32}, {"is_list", 1}};
  ASSERT_OK_AND_ASSIGN(const Value none, Apply("optional_none", {}, of_lists));
  ASSERT_OK_AND_ASSIGN(const Value some, Apply("optional_of", {Iota({2})}));
  EXPECT_TRUE(Gives(Apply("optional_has", {none}), Value::Of(false)));
  EXPECT_TRUE(Gives(Apply("optional_has", {some}), Value::Of(true)));
  EXPECT_TRUE(Gives(Apply("optional_get", {some}), Iota({2})));
  EXPECT_THAT(Apply("optional_get", {none}), FailsWith("is empty"));

  Type optional = Type::EmptyList(DType::kF32);
  optional.is_optional = true;
  EXPECT_EQ(Infer("optional_none", {}, of_lists), optional.ToString());
  EXPECT_EQ(Infer("optional_get", {optional}), "list<f32[!]>");
  EXPECT_EQ(Infer("optional_of", {Iota({2})}), "optional<i64[2]>");
}

}  // namespace

}  // namespace mlrt::internal
