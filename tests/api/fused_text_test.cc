// The text of `fused`, in both versions.

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/api/programs.h"

namespace mlrt {
namespace {

using ::testing::ElementsAre;

absl::StatusOr<Program> WithBody(std::string_view body, bool optimize = false) {
  return Assemble(absl::StrCat("func @main(%x: i64[*]) -> (y: i64[*]) {\n",
                               body, "\nreturn %y\n}"),
                  "t", {.optimize = optimize});
}

TEST(FusedTextTest, RunsItsRegionAndSurvivesAFile) {
  for (const bool optimize : {false, true}) {
    ASSERT_OK_AND_ASSIGN(const Program program, WithBody(R"(%y = fused %x (%a) {
      %big = greater %a, 1
      %twice = mul %a, 2
      %r = where %big, %twice, %a
      yield %r
    })",
                                                         optimize));
    const Program loaded = Program::FromBytes(ToBytes(program).value()).value();
    EXPECT_THAT(Read(Runtime().Run(loaded, {{"x", Ints({1, 2, 3})}}), "y"),
                ElementsAre(1, 4, 6));
  }
}

TEST(FusedTextTest, AllPairsOfAVectorTakeLittleMemory) {
  for (const char* other : {"%x", "f32[1024] 1"}) {
    const Program program = MustAssemble(absl::StrCat(R"(
      func @main(%x: f32[1024]) -> (y: f32[1024]) {
        %column = unsqueeze %x, [1]
        %gaps = sub %column, )",
                                                      other, R"(
        %squares = mul %gaps, %gaps
        %sums = reduce_sum %squares, [1]
        %y = add %sums, )",
                                                      other, R"(
        return %y
      })"));
    const std::vector<float> x(1024, 1);
    ASSERT_OK_AND_ASSIGN(
        const Values outputs,
        Runtime().Run(program, {{"x", *Tensor::Of<float>({1024}, x)}},
                      {.max_memory = 1 << 20}));
    EXPECT_THAT(FindTensor(outputs, "y")->values<float>(), testing::Each(1));
  }
}

TEST(FusedTextTest, RefusesWhatARegionMayNotHold) {
  const auto with_region = [](std::string_view code) {
    return WithBody(
        absl::StrCat("%y = fused %x (%a) {\n", code, "\nyield %r\n}"));
  };
  EXPECT_THAT(with_region("%r = add %a, %x"),
              FailsWith("only its arguments and constants"));
  EXPECT_THAT(with_region("%r = delay %a, 1"), FailsWith("not delay"));
  EXPECT_THAT(with_region("%r = if true { yield %a } else { yield %a }"),
              FailsWith("not if"));
  EXPECT_THAT(with_region("%r = fused %a (%b) { yield %b }"),
              FailsWith("not fused"));
  EXPECT_THAT(WithBody("%y = fused %x (%a, %b) { yield %a }"),
              FailsWith("one for each operand"));
  EXPECT_THAT(WithBody("%y = fused %x (%a: i64[2]) { yield %a }"),
              FailsWith("does not fit"));
}

TEST(FusedTextTest, StepsOfVersion1SeeRowsOfAnyRank) {
  // Each row of %x is a scalar, and meets the whole of the vector.
  ASSERT_OK_AND_ASSIGN(const Program program,
                       WithBody(R"(%f = cast %x {to = f32}
    %g = fused_rows %f, f32[3] [1, 2, 4] {by_row = 1, outputs = [4], steps = "mul 0 1; reduce_sum 2 [1]; reshape 3 []"}
    %y = cast %g {to = i64})"));
  EXPECT_THAT(Read(Runtime().Run(program, {{"x", Ints({1, 2})}}), "y"),
              ElementsAre(7, 14));
}

TEST(FusedTextTest, OnlyVersion1HasSteps) {
  const auto with_steps = [](std::string_view version, std::string_view steps) {
    return Assemble(
        absl::StrCat(
            version,
            "\nfunc @main() { %y = fused 1.0 {outputs = [1], steps = \"", steps,
            "\"} }"),
        "t");
  };
  EXPECT_OK(with_steps("", "neg 0"));
  for (const char* steps : {"add 0 1", "neg -1", "gather 0 0", "slice 0 [1]"})
    EXPECT_THAT(with_steps("", steps), FailsWith(steps));
  EXPECT_THAT(with_steps("version 2", "neg 0"), FailsWith("expected 1 region"));
  EXPECT_THAT(with_steps("version 3", "neg 0"),
              FailsWith("newer than this runtime's 2"));
}

}  // namespace
}  // namespace mlrt
