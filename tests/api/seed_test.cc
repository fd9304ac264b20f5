#include <cstdint>
#include <set>
#include <string_view>
#include <vector>

#include "api/compiler.h"
#include "api/mlrt.h"
#include "tests/api/programs.h"

namespace mlrt {
namespace {

using ::testing::ElementsAre;

constexpr std::string_view kDraws = R"(
  func @main() -> (unseeded: i64[2], seeded: i64[2]) {
    %a = random_uniform [2] {dtype = f64}
    %b = random_uniform [2] {dtype = f64, seed = 0}
    %wide_a = mul %a, f64 9007199254740992
    %wide_b = mul %b, f64 9007199254740992
    %unseeded = cast %wide_a {to = i64}
    %seeded = cast %wide_b {to = i64}
    return %unseeded, %seeded
  })";

using Draws = std::vector<std::vector<int64_t>>;

Draws Draw(const Program& program, std::string_view output, int runs) {
  const Runtime runtime({.threads = 1});
  Draws draws(runs);
  for (auto& draw : draws) draw = Read(runtime.Run(program, {}), output);
  return draws;
}

size_t CountDistinct(const Draws& draws) {
  return std::set(draws.begin(), draws.end()).size();
}

TEST(SeedTest, EachRunDrawsAfresh) {
  const Program program = MustAssemble(kDraws);
  EXPECT_TRUE(program.is_random());
  EXPECT_EQ(CountDistinct(Draw(program, "unseeded", 50)), 50);
  EXPECT_NE(Draw(MustAssemble(kDraws), "unseeded", 1),
            Draw(MustAssemble(kDraws), "unseeded", 1));
  EXPECT_FALSE(MustAssemble("func @main() {}").is_random());
}

TEST(SeedTest, AnOpsOwnSeedGivesTheSameSeriesAfterEachLoad) {
  const Draws series = Draw(MustAssemble(kDraws), "seeded", 50);
  EXPECT_EQ(CountDistinct(series), 50);
  EXPECT_EQ(Draw(MustAssemble(kDraws, /*optimize=*/false), "seeded", 50),
            series);
}

TEST(SeedTest, TheReportedSeedRepeatsBothKindsOfOp) {
  const Program program = MustAssemble(kDraws);
  const Runtime runtime;
  for (int run = 0; run < 5; ++run) {
    RunStats stats;
    const auto first = runtime.Run(program, {}, {.stats = &stats});
    const auto again =
        runtime.Run(MustAssemble(kDraws), {}, {.seed = stats.seed});
    EXPECT_EQ(Read(again, "unseeded"), Read(first, "unseeded"));
    EXPECT_EQ(Read(again, "seeded"), Read(first, "seeded"));
  }
}

TEST(SeedTest, EveryBitOfTheCallersSeedCounts) {
  const Program program = MustAssemble(kDraws);
  const Runtime runtime;
  Draws draws;
  for (int bit = 0; bit < 64; ++bit) {
    const auto outputs = runtime.Run(program, {}, {.seed = uint64_t{1} << bit});
    draws.push_back(Read(outputs, "seeded"));
  }
  EXPECT_EQ(CountDistinct(draws), 64);
}

// Philox's published output for a key and a counter of zero.
TEST(SeedTest, SeedZeroLeavesTheOpsKeyAsItIs) {
  const auto outputs = Runtime().Run(MustAssemble(kDraws), {}, {.seed = 0});
  for (const char* name : {"unseeded", "seeded"}) {
    EXPECT_THAT(Read(outputs, name), ElementsAre(0xE169C58D6627E8D5 >> 11,
                                                 0x9B00DBD8BC57AC4C >> 11));
  }
}

TEST(SeedTest, Version1MadeUpSeedsForNodesThatHadNone) {
  const auto is_fresh = [](std::string_view version, std::string_view draw) {
    const std::string text = absl::StrCat(
        version, "\nfunc @main() -> (y: i64[2]) {\n%x = random_uniform ", draw,
        " loc(\"node 'n' (RandomUniform)\")\n%wide = mul %x, 1e9\n",
        "%y = cast %wide {to = i64}\nreturn %y\n}");
    return Draw(MustAssemble(text), "y", 1) != Draw(MustAssemble(text), "y", 1);
  };
  EXPECT_TRUE(is_fresh("", "[2] {seed = 1}"));     // ONNX.
  EXPECT_TRUE(is_fresh("", "[2], 1 {seed = 0}"));  // TensorFlow.
  EXPECT_FALSE(is_fresh("", "[2] {seed = 4613937818241073152}"));
  EXPECT_FALSE(is_fresh("", "[2], 1 {seed = 5}"));
  EXPECT_FALSE(is_fresh("version 2", "[2] {seed = 1}"));
}

}  // namespace
}  // namespace mlrt
