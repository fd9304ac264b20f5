#include <atomic>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "api/compiler.h"
#include "api/mlrt.h"
#include "tests/api/programs.h"

namespace mlrt {
namespace {

using ::testing::ElementsAre;

constexpr std::string_view kSquares = R"(
  func @main(%xs: i64[?], %scale: i64) -> (ys: i64[?]) {
    %n = dim %xs {axis = 0}
    %go = less 0, %n
    %empty = list_new {dtype = i64}
    %all = while %go, %empty {name = "squares"} (%i, %list: list<i64>) {
      %x = gather %xs, %i
      %square = mul %x, %x
      %y = div %square, %scale
      %longer = list_push %list, %y
      %next = add %i, 1
      %more = less %next, %n
      yield %more, %longer
    }
    %ys = list_stack %all {empty_shape = []}
    return %ys
  })";

constexpr std::string_view kAccumulate = R"(
  var @total: i64[2] = [0, 0]
  var @last: i64[2] = [0, 0]
  func @main(%x: i64[2], %divisor: i64) -> (mean: i64[2]) {
    %total = read @total
    %sum = add %total, %x
    assign @total(%sum)
    assign @last(%x)
    %mean = div %sum, %divisor
    return %mean
  })";

TEST(ApiTest, CompilesLoadsAndRuns) {
  const std::string source = testing::TempDir() + "/squares.mlasm";
  const std::string compiled = testing::TempDir() + "/squares.mlrt";
  std::ofstream(source) << kSquares;
  std::vector<LoopReport> loops;
  ASSERT_OK(CompileToFile(source, compiled, {.loops = &loops}));
  ASSERT_EQ(loops.size(), 1);
  EXPECT_EQ(loops[0].name + " " + loops[0].form, "squares pmap");

  std::ifstream file(compiled);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  for (const absl::StatusOr<Program>& program :
       {Program::Load(compiled), Program::FromBytes(bytes),
        LoadModel(source)}) {
    ASSERT_OK(program);
    EXPECT_EQ(program->inputs()[0].type, "i64[?]");
    EXPECT_THAT(Read(Runtime().Run(*program, {{"scale", Int(2)},
                                              {"xs", Ints({2, 4, 6})}}),
                     "ys"),
                ElementsAre(2, 8, 18));
  }
}

TEST(ApiTest, SaysWhatIsWrongWithAnInput) {
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(kSquares));
  const auto check = [&](const Values& inputs) {
    return program.CheckInputs(inputs);
  };
  EXPECT_THAT(check({{"xs", Ints({1})}}),
              FailsWith("input 'scale' is missing: expected i64"));
  EXPECT_THAT(check({{"xs", Int(1)}}),
              FailsWith("input 'xs': expected i64[?], found i64"));
  EXPECT_THAT(check({{"scale", Tensor::Scalar(1.0F)}}),
              FailsWith("input 'scale': expected i64, found f32"));
  EXPECT_THAT(check({{"xs", List()}}), FailsWith("found a list"));
  EXPECT_THAT(
      check({{"x", Int(1)}}),
      FailsWith(
          "no input 'x'; the program takes 'xs' (i64[?]), 'scale' (i64)"));
  EXPECT_THAT(check({{"scale", Int(1)}, {"scale", Int(1)}}),
              FailsWith("given twice"));
  EXPECT_THAT(Tensor::Of<int64_t>({3}, {1, 2}),
              FailsWith("needs 3 element(s), not 2"));
  EXPECT_THAT(Tensor::Borrow(DType::kF32, {-1}, nullptr),
              FailsWith("negative"));
}

TEST(ApiTest, InputShapesNarrowTheEntry) {
  EXPECT_EQ(Assemble(kSquares, "text", {.input_shapes = {{"xs", {5}}}})
                ->inputs()[0]
                .type,
            "i64[5]");
  EXPECT_THAT(Assemble(kSquares, "text", {.input_shapes = {{"xs", {5, 1}}}}),
              FailsWith("[5,1] does not fit its type, i64[?]"));
  EXPECT_THAT(Assemble(kSquares, "text", {.input_shapes = {{"zs", {5}}}}),
              FailsWith("no such input"));
}

TEST(ApiTest, ManyCallersShareOneProgramAndFewerThreads) {
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(kSquares));
  const Runtime runtime({.threads = 2});
  std::vector<std::jthread> callers;
  callers.reserve(6);
  for (int64_t caller = 1; caller <= 6; ++caller) {
    callers.emplace_back([&, caller] {
      const Values inputs = {{"xs", Ints(std::vector<int64_t>(2000, caller))},
                             {"scale", Int(1)}};
      for (int run = 0; run < 50; ++run) {
        ASSERT_EQ(Read(runtime.Run(program, inputs), "ys"),
                  std::vector<int64_t>(2000, caller * caller));
      }
    });
  }
}

TEST(ApiTest, AShortRunGetsThroughWhileEndlessOnesFillTheRuntime) {
  ASSERT_OK_AND_ASSIGN(
      const Program endless,
      Assemble("func @main() {\n while true (%i) { yield true }\n}", "text",
               {.optimize = false}));
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(kSquares));
  const Runtime runtime({.threads = 2});
  const Cancellation stop;
  const auto hog = [&] {
    EXPECT_TRUE(absl::IsCancelled(
        runtime.Run(endless, {}, {.cancellation = stop}).status()));
  };
  const std::jthread first(hog);
  const std::jthread second(hog);
  for (int run = 0; run < 200; ++run) {
    EXPECT_THAT(
        Read(runtime.Run(program, {{"xs", Ints({3})}, {"scale", Int(1)}}),
             "ys"),
        ElementsAre(9));
    std::this_thread::yield();
  }
  stop.Cancel();
}

TEST(ApiTest, AShortRunGetsThroughWhileOneLongKernelFillsTheRuntime) {
  ASSERT_OK_AND_ASSIGN(const Program hours, Assemble(R"(
    func @main(%n: i64[3]) -> (y: f32[?,?,?]) {
      %x = expand 1.0, %n
      %y = max_pool %x {window = [2000000]}
      return %y
    })"));
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(kSquares));
  const Runtime runtime({.threads = 1});
  const Cancellation stop;
  const std::jthread hog([&] {
    EXPECT_THAT(runtime.Run(hours, {{"n", Ints({1, 1, 4'000'000})}},
                            {.cancellation = stop}),
                FailsWith("cancelled"));
  });
  for (int run = 0; run < 100; ++run) {
    EXPECT_OK(runtime.Run(program, {{"xs", Ints({3})}, {"scale", Int(1)}}));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  stop.Cancel();
}

TEST(ApiTest, ZeroThreadsIsTheDefaultAndANegativeLimitIsRefused) {
  EXPECT_EQ(Runtime({.threads = 0}).threads(), Runtime().threads());
  EXPECT_THAT(Runtime().Run(MustAssemble(kSquares), {}, {.max_memory = -1}),
              FailsWith("max_memory is negative"));
}

TEST(ApiTest, TheElementsOfAnOutputListAreSharedOrCounted) {
  const Program program = MustAssemble(R"(
    func @main(%shape: i64[2], %is_ragged: bool) -> (a: list<f32[*]>, b: list<f32[*]>) {
      %empty = list_new {dtype = f32}
      %ones = expand 1.0, %shape
      %rows = list_push_rows %empty, %ones
      %list = if %is_ragged {
        %longer = list_push %rows, 2.0
        yield %longer
      } else { yield %rows }
      return %list, %list
    })");
  const auto run = [&](const std::vector<int64_t>& shape, bool is_ragged,
                       const RunOptions& options) {
    return Runtime().Run(
        program,
        {{"shape", Ints(shape)}, {"is_ragged", Tensor::Scalar(is_ragged)}},
        options);
  };
  const RunOptions room_for_one_copy = {.max_memory = 6'000'000};
  ASSERT_OK_AND_ASSIGN(const Values outputs,
                       run({4, 250'000}, false, room_for_one_copy));
  const Tensor& last = std::get<List>(outputs[0].value)[3];
  EXPECT_EQ(last.values<float>().back(), 1);
  EXPECT_EQ(last.data(), std::get<List>(outputs[1].value)[3].data());
  EXPECT_THAT(run({4, 250'000}, true, room_for_one_copy),
              FailsWith("past the memory limit"));
  // Making all these tensors would take seconds.
  EXPECT_THAT(
      run({20'000'000, 0}, false,
          {.timeout = absl::Milliseconds(20), .max_memory = int64_t{1} << 40}),
      FailsWith("deadline"));
}

TEST(ApiTest, AListOfOutputsCountsTowardTheMemoryLimit) {
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(R"(
    func @main() -> (rows: list<f32[0]>) {
      %empty = list_new {dtype = f32}
      %none = expand 1.0, [1000000000000, 0]
      %rows = list_push_rows %empty, %none
      return %rows
    })"));
  EXPECT_THAT(Runtime().Run(program, {}, {.max_memory = 1 << 24}),
              FailsWith("past the memory limit"));
}

TEST(SessionTest, VariablesChangeOnlyWhenARunSucceeds) {
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(kAccumulate));
  const Runtime runtime;
  Session session(runtime, program);
  Session other(runtime, program);
  EXPECT_THAT(
      Read(session.Run({{"x", Ints({1, 2})}, {"divisor", Int(1)}}), "mean"),
      ElementsAre(1, 2));
  EXPECT_THAT(session.Run({{"x", Ints({50, 50})}, {"divisor", Int(0)}}),
              FailsWith("division by zero"));
  EXPECT_THAT(
      Read(session.Run({{"x", Ints({3, 4})}, {"divisor", Int(2)}}), "mean"),
      ElementsAre(2, 3));
  EXPECT_THAT(Read(session.variables(), "total"), ElementsAre(4, 6));
  EXPECT_THAT(Read(other.variables(), "total"), ElementsAre(0, 0));
  EXPECT_THAT(
      Read(runtime.Run(program, {{"x", Ints({5, 5})}, {"divisor", Int(1)}}),
           "mean"),
      ElementsAre(5, 5));
}

TEST(SessionTest, KeepsNoPointerIntoABorrowedInput) {
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(kAccumulate));
  Session session(Runtime(), program);
  int64_t lent[] = {7, 8};
  ASSERT_OK(session.Run(
      {{"x", *Tensor::Borrow(DType::kI64, {2}, lent)}, {"divisor", Int(1)}}));
  lent[0] = -1;
  EXPECT_THAT(Read(session.variables(), "last"), ElementsAre(7, 8));
}

TEST(SessionTest, ConcurrentRunsTakeTurns) {
  ASSERT_OK_AND_ASSIGN(const Program program, Assemble(kAccumulate));
  Session session(Runtime(), program);
  const auto add_many = [&] {
    for (int run = 0; run < 500; ++run)
      EXPECT_OK(session.Run({{"x", Ints({1, 2})}, {"divisor", Int(1)}}));
  };
  {
    const std::jthread other(add_many);
    add_many();
  }
  EXPECT_THAT(Read(session.variables(), "total"), ElementsAre(1000, 2000));
}

}  // namespace
}  // namespace mlrt
