#include "api/host_op.h"

#include <cstdint>
#include <fstream>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tests/api/programs.h"

namespace mlrt {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

TensorType AnInt() { return {DType::kI64, std::vector<int64_t>()}; }

HostOp Lookup(std::function<void(OpCall)> start) {
  return {.name = "lookup",
          .inputs = {AnInt()},
          .outputs = {AnInt()},
          .start = std::move(start)};
}

HostOp Note(std::vector<int64_t>& notes) {
  return {.name = "note",
          .inputs = {AnInt()},
          .has_effects = true,
          .start = [&notes](const OpCall& call) {
            notes.push_back(IntOf(call.inputs()[0]));
            call.Complete(std::vector<Tensor>());
          }};
}

constexpr std::string_view kSumOfLookups = R"(
  func @main(%n: i64) -> (sum: i64) {
    %go = less 0, %n
    %sum = while %go, 0 {name = "keys"} (%i, %acc) {
      %found = lookup %i
      %larger = add %acc, %found
      %next = add %i, 1
      %more = less %next, %n
      yield %more, %larger
    }
    return %sum
  })";

TEST(HostOpTest, OverlapsCallsThatAnotherThreadAnswers) {
  absl::Mutex mutex;
  std::vector<OpCall> calls;
  absl::CondVar called;
  const Program program =
      MustAssemble(kSumOfLookups, true, {Lookup([&](OpCall call) {
                     absl::MutexLock lock(mutex);
                     calls.push_back(std::move(call));
                     called.Signal();
                   })});
  // It answers none until all eight wait, and then the last first.
  const std::jthread store([&] {
    absl::MutexLock lock(mutex);
    while (calls.size() < 8) called.Wait(&mutex);
    for (; !calls.empty(); calls.pop_back())
      calls.back().Complete(
          std::vector{Int(IntOf(calls.back().inputs()[0]) * 10)});
  });
  EXPECT_THAT(
      Read(Runtime({.threads = 1}).Run(program, {{"n", Int(8)}}), "sum"),
      ElementsAre(280));
}

TEST(HostOpTest, NamesWhatIsWrongWithAnAnswer) {
  const auto run = [](std::function<void(OpCall)> start) {
    return Runtime().Run(
        MustAssemble(kSumOfLookups, true, {Lookup(std::move(start))}),
        {{"n", Int(3)}});
  };
  EXPECT_THAT(run([](const OpCall&) {}), FailsWith("dropped the call"));
  EXPECT_THAT(
      run([](const OpCall& call) { call.Complete(std::vector{Ints({1})}); }),
      FailsWith("gave i64[1] for a result of type i64"));
  EXPECT_THAT(
      run([](const OpCall& call) { call.Complete(std::vector<Tensor>()); }),
      FailsWith("gave 0 result(s)"));
  const auto busy = run([](const OpCall& call) {
    if (IntOf(call.inputs()[0]) == 0) return call.Complete(call.inputs());
    call.Complete(absl::ResourceExhaustedError("busy"));
  });
  EXPECT_THAT(busy, FailsWith("iteration 1 of 'keys'"));
  EXPECT_TRUE(absl::IsUnavailable(busy.status()));
}

TEST(HostOpTest, TellsTheHostOfAStopAndDropsALateAnswer) {
  std::optional<OpCall> kept;
  bool was_told = false;
  const Cancellation cancellation;
  EXPECT_THAT(Runtime().Run(
                  MustAssemble(kSumOfLookups, false, {Lookup([&](OpCall call) {
                                 call.OnCancel([&] { was_told = true; });
                                 kept = std::move(call);
                                 cancellation.Cancel();
                               })}),
                  {{"n", Int(1)}}, {.cancellation = cancellation}),
              FailsWith("cancelled"));
  EXPECT_TRUE(was_told);
  ASSERT_TRUE(kept.has_value());
  EXPECT_EQ(IntOf(kept->inputs()[0]), 0);
  kept->Complete(std::vector{Int(1)});
}

TEST(HostOpTest, EffectsStopWhereTheSerialRunDoes) {
  // Iteration 5 fails after its notes, but only once later ones have begun.
  constexpr std::string_view kText = R"(
    func @main() -> (sum: i64) {
      %sum = while true, 0 (%i, %acc) {
        %next = add %i, 1
        %more = less %next, 20
        note 100
        note 100
        note %i
        %gap = sub 5, %i
        %late = delay %gap, 500
        %ratio = div 1, %late
        %larger = add %acc, %ratio
        yield %more, %larger
      }
      note -1
      return %sum
    })";
  std::vector<int64_t> expected;
  for (int64_t i = 0; i <= 5; ++i)
    expected.insert(expected.end(), {100, 100, i});
  for (bool optimize : {false, true}) {
    for (int64_t window : {kAutoWindow, int64_t{1}, int64_t{16}}) {
      std::vector<int64_t> notes;
      EXPECT_THAT(Runtime().Run(MustAssemble(kText, optimize, {Note(notes)}),
                                {}, {.parallel_iterations = window}),
                  FailsWith("iteration 5"));
      EXPECT_THAT(notes, ElementsAreArray(expected));
    }
  }
}

TEST(HostOpTest, AnEffectWaitsForEarlierWorkThatHasNone) {
  constexpr std::string_view kText = R"(
    func @main(%x: i64) -> (y: i64) {
      %later = async @invert(%x)
      note 1
      %y = await %later
      return %y
    }
    func @invert(%x: i64) -> i64 {
      %late = delay %x, 2000
      %y = div 1, %late
      return %y
    })";
  std::vector<int64_t> notes;
  const Program program = MustAssemble(kText, false, {Note(notes)});
  EXPECT_THAT(Runtime().Run(program, {{"x", Int(0)}}),
              FailsWith("division by zero"));
  EXPECT_THAT(notes, ElementsAre());
  EXPECT_OK(Runtime().Run(program, {{"x", Int(1)}}));
  EXPECT_THAT(notes, ElementsAre(1));
}

TEST(HostOpTest, ARunThatRunsOutOfMemoryRepeatsNoEffect) {
  constexpr std::string_view kText = R"(
    func @main(%size: i64[1]) -> (y: i64[?]) {
      note 1
      pmap @wait(4) {parallel_iterations = 4}
      %y = expand 7, %size
      return %y
    }
    func @wait(%counter: i64, %index: i64) {
      %late = delay %index, 100
    })";
  std::vector<int64_t> notes;
  EXPECT_TRUE(absl::IsResourceExhausted(
      Runtime()
          .Run(MustAssemble(kText, false, {Note(notes)}),
               {{"size", Ints({1 << 20})}}, {.max_memory = 1 << 20})
          .status()));
  EXPECT_THAT(notes, ElementsAre(1));
}

TEST(HostOpTest, ACompiledProgramNeedsItsOpsAgain) {
  const HostOp echo =
      Lookup([](const OpCall& call) { call.Complete(call.inputs()); });
  ASSERT_OK_AND_ASSIGN(const std::string bytes,
                       ToBytes(MustAssemble(kSumOfLookups, true, {echo})));
  EXPECT_THAT(Program::FromBytes(bytes), FailsWith("lookup"));
  HostOp with_effects = echo;
  with_effects.has_effects = true;
  EXPECT_THAT(Program::FromBytes(bytes, {with_effects}),
              FailsWith("compiled for one that has none"));
  ASSERT_OK_AND_ASSIGN(const Program program,
                       Program::FromBytes(bytes, {echo}));
  EXPECT_THAT(Read(Runtime().Run(program, {{"n", Int(5)}}), "sum"),
              ElementsAre(10));
}

TEST(HostOpTest, ItsOutputsCountTowardTheMemoryLimitWhileTheyLive) {
  const HostOp fetch = {
      .name = "fetch",
      .inputs = {AnInt()},
      .outputs = {{DType::kI64}},
      .start = [](const OpCall& call) {
        call.Complete(std::vector{Ints(std::vector<int64_t>(1 << 17))});
      }};
  const Program program = MustAssemble(R"(
    func @main(%keeps: bool) -> (count: i64) {
      %empty = list_new {dtype = i64}
      %all = while true, %empty (%i, %list: list<i64[*]>) {
        %mebibyte = fetch %i
        %longer = list_push %list, %mebibyte
        %next = if %keeps { yield %longer } else { yield %empty }
        %more = less %i, 15
        yield %more, %next
      }
      %count = list_size %all
      return %count
    })",
                                       false, {fetch});
  const auto run = [&](bool keeps) {
    return Runtime().Run(program, {{"keeps", Tensor::Scalar(keeps)}},
                         {.max_memory = 8 << 20});
  };
  EXPECT_OK(run(false));
  EXPECT_THAT(run(true), FailsWith("memory limit"));
}

TEST(HostOpTest, ShadowsABuiltinOnlyWhereTheProgramSaysSo) {
  HostOp echo =
      Lookup([](const OpCall& call) { call.Complete(call.inputs()); });
  echo.name = "neg";
  const auto neg_of_3 = [](const absl::StatusOr<Program>& program) {
    return Read(Runtime().Run(program.value(), {{"n", Int(3)}}), "y");
  };
  const std::string text =
      "func @main(%n: i64) -> (y: i64) { %y = neg %n\n return %y }";
  const std::string with_hosts =
      ToBytes(MustAssemble(text, true, {echo})).value();
  const std::string with_builtin = ToBytes(MustAssemble(text)).value();
  EXPECT_THAT(neg_of_3(Program::FromBytes(with_hosts, {echo})), ElementsAre(3));
  EXPECT_THAT(Program::FromBytes(with_hosts), FailsWith("lacks: host.neg"));
  EXPECT_THAT(neg_of_3(Program::FromBytes(with_builtin, {echo})),
              ElementsAre(-3));
  EXPECT_THAT(neg_of_3(MustAssemble("version 2\n" + text, true, {echo})),
              ElementsAre(-3));
}

TEST(HostOpTest, RefusesBadDefinitions) {
  const auto load = [](void (*spoil)(HostOp&)) {
    HostOp op = Lookup([](const OpCall&) {});
    spoil(op);
    return Assemble(kSumOfLookups, "text", {.host_ops = {op}});
  };
  const HostOp twice = Lookup([](const OpCall&) {});
  EXPECT_THAT(Assemble(kSumOfLookups, "text", {.host_ops = {twice, twice}}),
              FailsWith("taken"));
  EXPECT_THAT(load([](HostOp& op) { op.name = "a b"; }),
              FailsWith("a name is"));
  EXPECT_THAT(load([](HostOp& op) { op.start = nullptr; }),
              FailsWith("no start"));
  EXPECT_THAT(load([](HostOp& op) { op.outputs.clear(); }),
              FailsWith("outputs or effects"));
  EXPECT_THAT(load([](HostOp& op) { op.outputs[0].shape = {{-2}}; }),
              FailsWith("-2"));
  EXPECT_THAT(load([](HostOp& op) { op.inputs[0].dtype = DType::kF32; }),
              FailsWith("f32"));
}

TEST(HostOpTest, ServesAnOnnxNodeOfACustomDomain) {
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2),
                       static_cast<char>(bytes.size())} +
           bytes;
  };
  const std::string i64_scalar = field(2, field(1, "\x08\x07" + field(2, "")));
  const std::string node =
      field(1, "x") + field(2, "y") + field(4, "lookup") + field(7, "store");
  const std::string graph = field(1, node) +
                            field(11, field(1, "x") + i64_scalar) +
                            field(12, field(1, "y") + i64_scalar);
  const std::string path = testing::TempDir() + "/custom.onnx";
  std::ofstream(path) << field(7, graph) + field(8, "\x10\x11");

  EXPECT_THAT(LoadModel(path), FailsWith("op store.lookup"));
  ASSERT_OK_AND_ASSIGN(
      const Program program,
      LoadModel(path, {.host_ops = {Lookup([](const OpCall& call) {
                         call.Complete(
                             std::vector{Int(IntOf(call.inputs()[0]) + 1)});
                       })}}));
  EXPECT_THAT(Read(Runtime().Run(program, {{"x", Int(41)}}), "y"),
              ElementsAre(42));
}

}  // namespace
}  // namespace mlrt
