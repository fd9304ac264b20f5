// What a host does, by design or by mistake, gives a result or a clear error.

#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <array>
#include <atomic>
#include <bit>
#include <cfenv>
#include <cstdint>
#include <fstream>
#include <functional>
#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "api/compiler.h"
#include "api/mlrt.h"
#include "tests/api/programs.h"

namespace mlrt {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// Streams 0, 1, ..., n - 1, and counts the session's runs.
constexpr std::string_view kCounter = R"(
  var @runs: i64 = 0
  func @main(%n: i64) -> (all: i64[?], runs: i64) {
    %empty = list_new {dtype = i64}
    %list = while true, %empty (%i, %so_far: list<i64>) {
      %longer = list_push %so_far, %i
      %next = add %i, 1
      %more = less %next, %n
      yield %more, %longer
    }
    %all = list_stack %list {empty_shape = []}
    %before = read @runs
    %runs = add %before, 1
    assign @runs(%runs)
    return %all, %runs
  })";

// Anything with Start().
absl::StatusOr<Values> StartAndWait(auto&& start) {
  std::promise<absl::StatusOr<Values>> outcome;
  start([&](absl::StatusOr<Values> got) { outcome.set_value(std::move(got)); });
  return outcome.get_future().get();
}

// A session whose run has delivered an iteration that is still held.
struct OpenStream {
  explicit OpenStream(Session& session) {
    std::promise<void> first;
    const auto keep = [this, &first](const Iteration& iteration) {
      if (std::exchange(has_begun, true)) return;
      held = iteration;
      first.set_value();
    };
    session.Start({{"n", Int(5)}},
                  {.cancellation = stop, .subscription = {{{}, keep}}},
                  [this](const absl::StatusOr<Values>&) { end.set_value(); });
    first.get_future().wait();
  }
  ~OpenStream() {
    held.reset();
    end.get_future().wait();
  }

  Cancellation stop;
  bool has_begun = false;
  std::optional<Iteration> held;
  std::promise<void> end;
};

TEST(HostSafetyTest, AProgramOutlivesChangesToItsFile) {
  const auto table_of = [](int value) {
    return ToBytes(
               MustAssemble(absl::StrCat(
                   "func @main(%i: i64) -> (y: i64) {\n%y = gather i64[5000] ",
                   value, ", %i\nreturn %y\n}")))
        .value();
  };
  const std::string path = testing::TempDir() + "table.mlrt";
  std::ofstream(path) << table_of(1);
  const std::array programs = {Program::Load(path).value(),
                               LoadModel(path).value()};
  for (const std::string& contents : {table_of(2), std::string()}) {
    std::ofstream(path) << contents;
    for (const Program& program : programs) {
      EXPECT_THAT(Read(Runtime().Run(program, {{"i", Int(4999)}}), "y"),
                  ElementsAre(1));
    }
  }
}

TEST(HostSafetyTest, TheCallersFloatModeChangesNoBitAndIsKept) {
  const std::vector<float> tiny(1 << 19, std::bit_cast<float>(1001));
  const Values inputs = {{"x", *Tensor::Of<float>({1 << 19}, tiny)}};
  const auto bits_of = [](const Tensor* tensor) {
    const auto* bits = static_cast<const uint32_t*>(tensor->data());
    return std::vector(bits, bits + tensor->num_elements());
  };
  constexpr unsigned kFlushes = 0x8040;
  std::fenv_t before;
  std::fegetenv(&before);
  const absl::Cleanup restore = [&] { std::fesetenv(&before); };
  std::fesetround(FE_UPWARD);
  _mm_setcsr(_mm_getcsr() | kFlushes);

  const Program program = MustAssemble(R"(
    func @main(%x: f32[?]) -> (y: f32[?], folded: f32) {
      %y = mul %x, 0.5
      %folded = add 1.0, 1e-10
      return %y, %folded
    })");
  const Runtime runtime({.threads = 2});
  for (const absl::StatusOr<Values>& outputs :
       {runtime.Run(program, inputs), runtime.Run(program, inputs),
        StartAndWait([&](const RunCallback& done) {
          runtime.Start(program, inputs, {}, done);
        })}) {
    ASSERT_OK(outputs);
    EXPECT_TRUE(bits_of(FindTensor(*outputs, "y")) ==
                std::vector<uint32_t>(tiny.size(), 500));
    EXPECT_THAT(bits_of(FindTensor(*outputs, "folded")), Each(0x3F800000));
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  EXPECT_EQ(_mm_getcsr() & kFlushes, kFlushes);
}

TEST(HostSafetyTest, AForkedChildUsesAllThatItInherited) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "the sanitizer allows a forked child no threads";
#endif
  const Program program = MustAssemble(kCounter);
  std::optional<Runtime> runtime(std::in_place, RuntimeOptions{.threads = 2});
  std::optional<Session> session(std::in_place, *runtime, program);
  const Values three = {{"n", Int(3)}};
  ASSERT_OK(session->Run(three));
  OpenStream stream(*session);

  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    stream.held.reset();
    stream.stop.Cancel();
    EXPECT_THAT(Read(session->Run(three), "runs"), ElementsAre(2));
    EXPECT_THAT(Read(StartAndWait([&](const RunCallback& done) {
                       runtime->Start(program, three, {}, done);
                     }),
                     "all"),
                ElementsAre(0, 1, 2));
    EXPECT_THAT(runtime->Run(program, three, {.cancellation = stream.stop}),
                FailsWith("cancelled"));
    session.reset();
    runtime.reset();
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_FALSE(stream.stop.cancelled());
}

TEST(HostSafetyTest, ASessionTellsTheThreadThatHoldsUpItsStream) {
  Session session(Runtime(), MustAssemble(kCounter));
  {
    const OpenStream stream(session);
    EXPECT_THAT(session.Run({{"n", Int(1)}}), FailsWith("open stream"));
  }
  EXPECT_THAT(Read(session.Run({{"n", Int(1)}}), "runs"), ElementsAre(2));
}

TEST(HostSafetyTest, ASessionWaitsForAStreamThatAnotherThreadReads) {
  Session session(Runtime(), MustAssemble(kCounter));
  const OpenStream stream(session);
  std::jthread([&] { EXPECT_EQ(stream.held->outputs().size(), 1); }).join();
  EXPECT_THAT(session.Run({{"n", Int(1)}}, {.timeout = absl::Seconds(2.2)}),
              FailsWith("deadline"));
}

TEST(HostSafetyTest, ChangingBorrowedInputsDuringARunCannotCrashIt) {
  const Program program = MustAssemble(R"(
    func @main(%x: f32[?], %at: i64[?]) -> (a: f32[?], b: i64[?], c: i64[1,?]) {
      %a = gather %x, %at
      %b = div %at, %at
      %c = non_zero %x
      return %a, %b, %c
    })");
  constexpr int64_t kSize = 1 << 14;
  std::vector<float> x(kSize);
  std::vector<int64_t> at(kSize, 1);
  const Values inputs = {
      {"x", *Tensor::Borrow(DType::kF32, {kSize}, x.data())},
      {"at", *Tensor::Borrow(DType::kI64, {kSize}, at.data())}};
#ifndef __SANITIZE_THREAD__
  const std::jthread meddler([&](const std::stop_token& stop) {
    for (int turn = 0; !stop.stop_requested(); ++turn) {
      constexpr int64_t kIndices[] = {1, int64_t{1} << 40, 1, 0};
      *static_cast<volatile int64_t*>(&at.back()) = kIndices[turn % 4];
      *static_cast<volatile float*>(&x[turn % kSize]) =
          static_cast<float>(turn / kSize % 2);
    }
  });
#endif
  const Runtime runtime({.threads = 1});
  for (int run = 0; run < 300; ++run) {
    const absl::Status status = runtime.Run(program, inputs).status();
    EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
  }
}

TEST(HostSafetyTest, AnyByteButZeroIsTrue) {
  const Program program = MustAssemble(R"(
    func @main(%x: bool[*]) -> (y: i64[*]) {
      %y = cast %x {to = i64}
      return %y
    })");
  const uint8_t bytes[] = {2, 0, 255};
  const auto run = [&](const absl::StatusOr<Tensor>& x) {
    return Read(Runtime().Run(program, {{"x", *x}}), "y");
  };
  EXPECT_THAT(run(Tensor::Borrow(DType::kBool, {3}, bytes)),
              ElementsAre(1, 0, 1));
  EXPECT_THAT(run(Tensor::Copy(DType::kBool, {3}, bytes)),
              ElementsAre(1, 0, 1));
  EXPECT_THAT(run(Tensor::Borrow(DType::kBool, {}, bytes)), ElementsAre(1));
}

absl::StatusOr<Values> RunHostOp(std::function<void(OpCall)> start) {
  const HostOp op = {
      .name = "ask", .outputs = {{DType::kF32}}, .start = std::move(start)};
  return Runtime({.threads = 1})
      .Run(MustAssemble(R"(
        func @main() -> (y: f32[*]) {
          %x = ask
          %y = add %x, 1e-10
          return %y
        })",
                        true, {op}),
           {});
}

TEST(HostSafetyTest, ACallbackThatThrowsFailsItsRun) {
  const auto raise = [](const auto&) { throw std::runtime_error("no luck"); };
  EXPECT_THAT(RunHostOp(raise), FailsWith("threw: no luck"));
  const Runtime runtime({.threads = 1});
  const Program program = MustAssemble(kCounter);
  const Values inputs = {{"n", Int(3)}};
  EXPECT_THAT(runtime.Run(program, inputs, {.subscription = {{{}, raise}}}),
              FailsWith("threw: no luck"));
  Session session(runtime, program);
  session.Start(inputs, {}, raise);
  EXPECT_THAT(Read(session.Run(inputs), "runs"), ElementsAre(2));
}

TEST(HostSafetyTest, ACallbackHasItsThreadsStackAndFloatMode) {
  const absl::StatusOr<Values> outputs = RunHostOp([](const OpCall& call) {
    std::array<volatile char, 2 << 20> deep;
    for (volatile char& byte : deep) byte = 1;
    std::fesetround(FE_UPWARD);
    call.Complete(std::vector{Tensor::Scalar<float>(deep[0])});
  });
  std::fesetround(FE_TONEAREST);
  ASSERT_OK(outputs);
  EXPECT_THAT(FindTensor(*outputs, "y")->values<float>(), ElementsAre(1));
}

TEST(HostSafetyTest, ACallbackCannotWaitForARun) {
  const Runtime runtime({.threads = 1});
  const Program program = MustAssemble(kCounter);
  Session session(runtime, program);
  const Values inputs = {{"n", Int(3)}};
  EXPECT_THAT(StartAndWait([&](const RunCallback& done) {
                session.Start(inputs, {}, [&, done](const auto&) {
                  done(session.Run(inputs));
                });
              }),
              FailsWith("a callback cannot wait"));
}

TEST(HostSafetyTest, APoolMayRunATaskAtOnceOrThrow) {
  using Task = std::function<void()>;
  const std::function<void(Task)> pools[] = {
      [](const Task& task) { task(); },
      [](const Task&) { throw std::runtime_error("the queue is full"); }};
  const Program program = MustAssemble(kCounter);
  for (const auto& pool : pools) {
    const Runtime runtime({.threads = 2, .enqueue = pool});
    EXPECT_THAT(Read(StartAndWait([&](const RunCallback& done) {
                       runtime.Start(program, {{"n", Int(2)}}, {}, done);
                     }),
                     "all"),
                ElementsAre(0, 1));
  }
}

}  // namespace
}  // namespace mlrt
