// What the compiler tells its user: warnings about shapes, and --explain.

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "api/compiler.h"
#include "api/host_op.h"
#include "tests/support/matchers.h"

namespace mlrt {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

// Passes a growing tensor along `length` carried values, one in each sweep.
std::string Relay(int length) {
  std::string results, starts, arguments, yields;
  for (int i = 0; i < length; ++i) {
    absl::StrAppend(&results, ", %r", i);
    starts += ", %x";
    absl::StrAppend(&arguments, ", %h", i, ": f32[*]");
    absl::StrAppend(&yields,
                    i == 0 ? ", %longer" : absl::StrCat(", %h", i - 1));
  }
  return absl::StrCat(
      "func @main(%go: bool, %x: f32[2]) -> (steady: f32[*], last: f32[*]) {\n",
      "%steady", results, " = while %go, %x", starts,
      " {name = \"relay\"} (%i, %s: f32[*]", arguments, ") {\n",
      "%longer = concat %h0, %x\n%t = tanh %s\nyield %go, %t", yields,
      "\n}\nreturn %steady, %r", length - 1, "\n}\n");
}

TEST(ShapeSweepsTest, ShapesThatSettleGiveNoWarning) {
  std::vector<std::string> warnings;
  EXPECT_OK(Assemble(Relay(9), "t", {.warnings = &warnings}));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST(ShapeSweepsTest, OnlyUnsettledShapesAreWidenedAndTheLoopIsNamed) {
  std::vector<std::string> warnings;
  std::string printed;
  EXPECT_OK(
      Assemble(Relay(12), "t",
               {.warnings = &warnings,
                .print_after = {"infer"},
                .print = [&](std::string_view text) { printed = text; }}));
  EXPECT_THAT(
      warnings,
      ElementsAre(HasSubstr("loop 'relay' still change after 10 sweep")));
  EXPECT_THAT(printed, HasSubstr("(steady: f32[2], last: f32[*])"));
}

TEST(ShapeSweepsTest, AnExplicitLimitMakesThatAnError) {
  EXPECT_THAT(Assemble(Relay(4), "t", {.max_shape_iterations = 3}),
              FailsWith("loop 'relay' still change after 3 sweep"));
  EXPECT_OK(Assemble(Relay(12), "t", {.max_shape_iterations = 20}));
}

TEST(ShapeSweepsTest, TheLimitIsNotForTheLoopsThatPassesMake) {
  constexpr std::string_view kTwoLayers = R"(
    func @main(%xs: f32[100,64], %w: f32[64,64], %start: f32[64]) -> (last: f32[64]) {
      %a, %b = while true, %start, %start (%i, %low, %high) {
        %x = gather %xs, %i
        %sum = add %x, %low
        %next_low = tanh %sum
        %y = matmul %next_low, %w
        %next_high = mul %y, %high
        %more = less %i, 99
        yield %more, %next_low, %next_high
      }
      return %b
    })";
  EXPECT_OK(Assemble(kTwoLayers, "t", {.max_shape_iterations = 1}));
}

TEST(ShapeSweepsTest, AnAssignmentStaysValidWhenLessBecomesKnown) {
  // The element is a scalar, until the branch is found never to push it.
  EXPECT_OK(Assemble(R"(
    var @v: i64 = 0
    func @main(%n: i64) {
      %empty = list_new {dtype = i64}
      %list = if false {
        %one = list_push %empty, %n
        yield %one
      } else {
        yield %empty
      }
      %element = list_get %list, 0
      assign @v(%element)
    })"));
}

TEST(ShapeSweepsTest, AFlowThatCannotKeepItsShapeLeavesTheProgramAsWritten) {
  std::vector<std::string> warnings;
  EXPECT_OK(Assemble(R"(
    func @main(%n: i64) -> (last: i64) {
      %empty = list_new {dtype = i64}
      %one = list_push %empty, %n
      %list = if false { yield %one } else { yield %empty }
      %first = list_get %list, 0
      %last = pmap @item(2, %first)
      return %last
    }
    func @item(%in: future<i64>, %out: promise<i64>, %i: i64, %j: i64) {
      forward %out, %in
    })",
                     "t", {.warnings = &warnings}));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("left as written")));
}

// Reports on a counted loop that carries %h and a list. `body` makes %next and
// the list's %item.
LoopReport Explain(std::string_view body, std::string_view attributes = "",
                   CompileOptions options = {}) {
  std::vector<LoopReport> loops;
  options.loops = &loops;
  EXPECT_OK(
      Assemble(absl::StrCat(R"(
    var @seen: f32[128] = f32[128] 0
    func @main(%xs: f32[?,128], %w: f32[128,128], %h0: f32[128])
        -> (h: f32[128], items: f32[*]) {
      %n = dim %xs {axis = 0}
      %go = less 0, %n
      %empty = list_new {dtype = f32}
      %last, %all = while %go, %h0, %empty {name = "steps")",
                            attributes, R"(} (%i, %h, %list: list<f32[*]>) {
        %x = gather %xs, %i
        )",
                            body, R"(
        %longer = list_push %list, %item
        %j = add %i, 1
        %more = less %j, %n
        yield %more, %next, %longer
      }
      %items = list_stack %all
      return %last, %items
    })"),
               "t", options));
  EXPECT_EQ(loops.size(), 1);
  return loops.empty() ? LoopReport() : loops[0];
}

constexpr std::string_view kMap = R"(
  %scaled = tanh %w
  %item = matmul %x, %scaled
  %next = cast %h {to = f32})";

constexpr std::string_view kRecurrence = R"(
  %next = matmul %h, %w
  %item = add %next, %x)";

TEST(CountLoopsTest, AHostOpIsNotTakenForAComparison) {
  const TensorType scalar = {DType::kI64, std::vector<int64_t>()};
  const HostOp lesson = {.name = "lesson",
                         .inputs = {scalar, scalar},
                         .outputs = {{DType::kBool, std::vector<int64_t>()}},
                         .start = [](const OpCall& call) {
                           call.Complete(std::vector{Tensor::Scalar(false)});
                         }};
  ASSERT_OK_AND_ASSIGN(const Program program,
                       Assemble(R"(
    func @main() -> (count: i64) {
      %count = while true, 0 (%i, %n) {
        %next = add %n, 1
        %more = lesson %next, 5
        yield %more, %next
      }
      return %count
    })",
                                "t", {.host_ops = {lesson}}));
  ASSERT_OK_AND_ASSIGN(const Values outputs, Runtime().Run(program, {}));
  EXPECT_THAT(FindTensor(outputs, "count")->values<int64_t>(), ElementsAre(1));
}

TEST(DistributeTest, AFusedResultNeedNotVaryWithItsOperands) {
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(R"(
    func @main() -> (count: i64) {
      %empty = list_new {dtype = f32}
      %ys = while true, %empty (%i, %list: list<f32[*]>) {
        %x = cast %i {to = f32}
        %y = fused f32[3] 1, %x {outputs = [2], steps = "neg 0"}
        %longer = list_push %list, %y
        %j = add %i, 1
        %more = less %j, 8
        yield %more, %longer
      }
      %count = list_size %ys
      return %count
    })",
                                                       "t"));
  ASSERT_OK_AND_ASSIGN(const Values outputs, Runtime().Run(program, {}));
  EXPECT_THAT(FindTensor(outputs, "count")->values<int64_t>(), ElementsAre(8));
}

TEST(ExplainTest, AMapIsBatchedAndItsInvariantWorkHoisted) {
  const LoopReport loop = Explain(kMap);
  EXPECT_EQ(loop.name, "steps");
  EXPECT_EQ(loop.form, "pmap");
  EXPECT_EQ(loop.window, "auto");
  EXPECT_GT(loop.block_size, 1);
  EXPECT_THAT(loop.carried, IsEmpty());
  EXPECT_THAT(loop.invariants, Contains("xs"));
  EXPECT_THAT(loop.batched, ElementsAre("x (gather)", "item (matmul)"));
  EXPECT_THAT(loop.hoisted, ElementsAre("scaled (tanh)"));
  EXPECT_EQ(loop.reason, "");
}

TEST(ExplainTest, WorkOffTheCycleMakesAPipeline) {
  const LoopReport loop = Explain(R"(
    %drive = matmul %x, %w
    %echo = matmul %h, %w
    %next = add %drive, %echo
    %item = tanh %next)");
  EXPECT_EQ(loop.form, "async_while");
  EXPECT_GT(loop.block_size, 1);
  EXPECT_THAT(loop.carried, ElementsAre("h"));
  EXPECT_THAT(loop.batched, Contains("drive (matmul)"));
  EXPECT_THAT(loop.reason, StartsWith("the carried value 'h' holds about"));
}

TEST(ExplainTest, NamesTheValueThatKeepsALoopSerial) {
  const LoopReport loop = Explain(kRecurrence);
  EXPECT_EQ(loop.form, "while");
  EXPECT_EQ(loop.window, "1");
  EXPECT_THAT(loop.reason, StartsWith("the carried value 'h' holds about"));
}

TEST(ExplainTest, NamesTheVariableThatKeepsALoopSerial) {
  constexpr std::string_view kBody = R"(
    %old = read @seen
    %item = matmul %old, %w
    assign @seen(%item)
    %next = cast %h {to = f32})";
  EXPECT_EQ(Explain(kBody).form, "while");
  EXPECT_THAT(Explain(kBody).reason, StartsWith("the carried value '@seen'"));
  EXPECT_THAT(
      Explain(kBody, "", {.disabled_passes = {"effects-into-data"}}).reason,
      HasSubstr("'@seen'"));
}

TEST(ExplainTest, ShowsWindowsFromTheProgram) {
  const LoopReport explicit_window = Explain(kMap, ", parallel_iterations = 8");
  EXPECT_EQ(explicit_window.window, "8");
  EXPECT_EQ(explicit_window.block_size, 1);
  const LoopReport capped = Explain(kMap, ", max_auto_window = 4");
  EXPECT_EQ(capped.window, "auto, at most 4");
  EXPECT_EQ(capped.block_size, 4);
  EXPECT_EQ(Explain(kMap, ", parallel_iterations = 1").reason,
            "its window is 1");
}

TEST(ExplainTest, WithoutPassesALoopIsAsWritten) {
  const LoopReport loop = Explain(kMap, "", {.optimize = false});
  EXPECT_EQ(loop.form, "while");
  EXPECT_THAT(loop.carried, ElementsAre("h"));
  EXPECT_THAT(loop.hoisted, IsEmpty());
}

}  // namespace
}  // namespace mlrt
