// Maps of tiny items get blocks, whatever is in them, and keep their results.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "compiler/passes/pipeline.h"
#include "compiler/text/parser.h"
#include "compiler/text/printer.h"
#include "kernels/builtin_ops.h"
#include "tests/compiler/passes/comparing.h"
#include "tests/support/matchers.h"
#include "tests/support/schedules.h"

namespace mlrt::internal {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// BODY makes %y of %x, whose elements sum to less than 0 in some items.
constexpr std::string_view kMap = R"(
  func @main(%xs: f32[?,2,2]) -> (ys: f32[?,2,2]) {
    %n = dim %xs {axis = 0}
    %go = less 0, %n
    %none = list_new {dtype = f32}
    %all = while %go, %none (%i, %list: list<f32[2,2]>) {
      %x = gather %xs, %i
      %sum = reduce_sum %x, [0, 1] {keep_dims = 0}
      %is_low = less %sum, 0.0
      BODY
      %longer = list_push %list, %y
      %j = add %i, 1
      %more = less %j, %n
      yield %more, %longer
    }
    %ys = list_stack %all {empty_shape = [2, 2]}
    return %ys
  })";

// Returns the optimized text, having compared its results with the plain one's.
std::string Optimized(std::string_view body) {
  const std::string text = absl::StrReplaceAll(kMap, {{"BODY", body}});
  Module module = ParseModule(text, "t", BuiltinOps()).value();
  PassContext context = {.module = module, .ops = BuiltinOps()};
  EXPECT_OK(Optimize(context, {}));
  std::string printed = PrintModule(module);

  constexpr int64_t kItems = 5003;
  std::vector<float> elements(4 * kItems);
  for (int64_t i = 0; i < std::ssize(elements); ++i)
    elements[i] = static_cast<float>(i * i % 101 - 50) / 16;
  const Value xs =
      Value::CopyOf(DType::kF32, {kItems, 2, 2}, elements.data(), nullptr)
          .value();
  const auto expected = RunUnder({.threads = 1}, *LoadText(text), {xs});
  const auto actual = RunUnder(
      {.threads = 2}, *Executable::Load(std::move(module)).value(), {xs});
  EXPECT_OK(expected);
  EXPECT_OK(actual);
  if (expected.ok() && actual.ok()) {
    EXPECT_TRUE(AreClose(actual->front(), expected->front(), 1e-6)) << printed;
  }
  return printed;
}

auto HasBlocks() { return AllOf(HasSubstr("pmap"), HasSubstr(" step = ")); }
auto HasSerialStage() { return HasSubstr("within_step"); }

TEST(TinyMapsTest, CheapBranchesAreBothComputed) {
  // The roots of the sums that are not chosen are NaN.
  EXPECT_THAT(Optimized(R"(
      %y = if %is_low {
        %small = exp %x
        yield %small
      } else {
        %root = sqrt %sum
        %flag = greater %root, [1.5]
        %z, %factor = if %flag {
          yield %x, %root
        } else {
          %negated = neg %x
          yield %negated, 2.0
        }
        %scaled = mul %z, %factor
        yield %scaled
      })"),
              AllOf(HasBlocks(), Not(HasSerialStage()), HasSubstr("where")));
}

TEST(TinyMapsTest, ABranchThatMayFailRunsOnlyWhereItIsTaken) {
  EXPECT_THAT(Optimized(R"(
      %y = if %is_low {
        %one = cast %is_low {to = i64}
        %quotient = div 7, %one
        %factor = cast %quotient {to = f32}
        %scaled = mul %x, %factor
        yield %scaled
      } else {
        yield %x
      })"),
              AllOf(HasBlocks(), HasSerialStage(), Not(HasSubstr("where"))));
}

TEST(TinyMapsTest, ACostlyBranchStaysOne) {
  EXPECT_THAT(Optimized(R"(
      %y = if %is_low {
        %wide = matmul %x, f32[2,512] 0.25
        %bent = tanh %wide
        %back = matmul %bent, f32[512,2] 0.125
        yield %back
      } else {
        yield %x
      })"),
              Not(HasSubstr("where")));
}

TEST(TinyMapsTest, OnlyProductsWithSharedWeightsAreBatched) {
  EXPECT_THAT(Optimized("%y = matmul %x, %x"),
              AllOf(HasBlocks(), HasSerialStage()));
  EXPECT_THAT(Optimized("%y = matmul %x, f32[2,2] [1, 2, 3, 4]"),
              AllOf(HasBlocks(), Not(HasSerialStage())));
}

TEST(TinyMapsTest, ASoftmaxAlongAnyAxisIsFused) {
  for (const std::string axis : {"0", "1", "-1", "-2"}) {
    EXPECT_THAT(
        Optimized("%y = softmax %x {axis = " + axis + "}"),
        AllOf(HasBlocks(), HasSubstr("fused"), Not(HasSubstr("softmax"))));
  }
}

}  // namespace
}  // namespace mlrt::internal
