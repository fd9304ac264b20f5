#include "api/tuning.h"

#include <cstdint>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "api/compiler.h"
#include "api/mlrt.h"
#include "tests/api/programs.h"

namespace mlrt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr std::string_view kText = R"(func @main(%n: i64) -> (sum: i64) {
    %sum = pmap @item(%n, 0) {name = "items", parallel_iterations = 2}
    %again = pmap @item(0, %sum)
    %last = while true, %again {name = "serial"} (%i, %x) {
      yield false, %x
    }
    return %last
  }
  func @item(%in: future<i64>, %out: promise<i64>, %counter: i64, %i: i64) {
    %found = meet %i
    %sum = await %in
    %larger = add %sum, %found
    set %out, %larger
  })";

class TuningTest : public testing::Test {
 protected:
  // `meet` answers only once `window_` calls are waiting.
  Program Load(std::string_view text, std::string_view name = "m.mlasm") {
    const auto meet = [this](OpCall call) {
      absl::MutexLock lock(mutex_);
      waiting_.push_back(std::move(call));
      if (std::ssize(waiting_) < window_) return;
      for (const OpCall& met : std::exchange(waiting_, {}))
        met.Complete(met.inputs());
    };
    const TensorType i64 = {DType::kI64, std::vector<int64_t>()};
    return Assemble(text, name,
                    {.optimize = false,
                     .host_ops = {{.name = "meet",
                                   .inputs = {i64},
                                   .outputs = {i64},
                                   .start = meet}}})
        .value();
  }

  void ExpectWindow(const Program& program, int64_t window,
                    RunOptions options = {}) {
    window_ = window;
    Profile profile;
    options.timeout = absl::Seconds(30);
    options.profile = &profile;
    EXPECT_THAT(Read(Runtime().Run(program, {{"n", Int(12)}}, options), "sum"),
                ElementsAre(66));
    EXPECT_THAT(profile.loops,
                testing::Contains(testing::AllOf(
                    testing::Field(&LoopProfile::name, "items"),
                    testing::Field(&LoopProfile::widest_window, window))));
  }

  static absl::StatusOr<Program> Apply(const Program& program,
                                       const std::string& text) {
    const std::string path = testing::TempDir() + "/tuning.json";
    std::ofstream(path, std::ios::binary) << text;
    return program.WithTuning(path);
  }

  absl::Mutex mutex_;
  std::vector<OpCall> waiting_;
  int64_t window_ = 1;
  const Program program_ = Load(kText);
  const std::string file_ =
      TuningFileOf(WithWindows(program_, {{"items", 4}}).value());
};

TEST_F(TuningTest, AnOptionOverridesTheFileWhichOverridesTheProgram) {
  ASSERT_OK_AND_ASSIGN(const Program tuned, Apply(program_, file_));
  ExpectWindow(program_, 2);
  ExpectWindow(tuned, 4);
  ExpectWindow(tuned, 3, {.parallel_iterations = 3});
}

TEST_F(TuningTest, WindowsAddUp) {
  EXPECT_THAT(WindowsOf(program_),
              ElementsAre(Pair("items", 2), Pair("line 3", kAutoWindow)));
  ASSERT_OK_AND_ASSIGN(const Program first,
                       WithWindows(program_, {{"line 3", 7}, {"serial", 5}}));
  ASSERT_OK_AND_ASSIGN(const Program second,
                       WithWindows(first, {{"items", kAutoWindow}}));
  EXPECT_THAT(WindowsOf(second),
              ElementsAre(Pair("items", kAutoWindow), Pair("line 3", 7)));
  EXPECT_THAT(WithWindows(program_, {{"items", -1}}), FailsWith("at least 1"));
}

TEST_F(TuningTest, TheFileFitsItsModelHoweverThatIsSaved) {
  const auto on_windows = [](std::string_view text) {
    return "\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n"}}) +
           "\r\n";
  };
  ASSERT_OK_AND_ASSIGN(
      const Program tuned,
      Apply(Load(on_windows(kText), "renamed.mlasm"),
            on_windows(absl::StrReplaceAll(file_, {{": 4", ": 4.0"}}))));
  EXPECT_EQ(TuningFileOf(tuned), file_);
  EXPECT_THAT(Apply(Load(absl::StrReplaceAll(kText, {{"add", "sub"}})), file_),
              FailsWith("was made for another model"));
}

// Files that users keep depend on this very value: the CRC32C of the text and a
// newline, and their size.
TEST_F(TuningTest, TheSourceIdIsAsDocumented) {
  EXPECT_THAT(TuningFileOf(Load("func @main() {}")),
              HasSubstr(R"("model": "145b0d46-16")"));
}

TEST_F(TuningTest, FaultsAreNamed) {
  const struct {
    std::string from, to, message;
  } kFaults[] = {
      {"\"version\": 1", "\"version\": 2",
       "has version 2, and this runtime reads 1"},
      {"\"version\": 1,", "", "not a tuning file"},
      {"\"version\": 1,", "\"version\": 1, \"windows\": 3,",
       "and nothing else"},
      {"\"items\"", "\"itmes\"",
       "there is no loop 'itmes'; the program has 'items', 'line 3', 'serial'"},
      {"\"line 3\"", "\"items\"", "\"items\" is given twice"},
      {": 4", ": 0",
       "loop \"items\": expected \"auto\" or a whole number from 1 up, found "
       "0"},
      {": 4", ": -4", "found -4"},
      {": 4", ": 2.5", "found 2.5"},
      {": 4", ": 18446744073709551615", "found 18446744073709551615"},
      {": 4", ": " + std::string(100'000, '[') + std::string(100'000, ']'),
       "nests more than 32 deep"},
      {": 4", ": [4]", "found an array"},
      {": 4", ": ", "tuning.json: invalid JSON"},
      {": 4", ": 4" + std::string(5 << 20, ' '), "at most 4 MiB"},
  };
  for (const auto& [from, to, message] : kFaults)
    EXPECT_THAT(Apply(program_, absl::StrReplaceAll(file_, {{from, to}})),
                FailsWith(message));
  EXPECT_THAT(program_.WithTuning("missing.json"),
              FailsWith("cannot read missing.json"));
}

TEST_F(TuningTest, AnyBytesMayNameALoop) {
  const Program program =
      Load(absl::StrReplaceAll(kText, {{"items", R"(\"\n\xff)"}}));
  const Windows windows = {{"\"\n\xff", 9}, {"line 3", kAutoWindow}};
  ASSERT_OK_AND_ASSIGN(
      const Program tuned,
      Apply(program, TuningFileOf(WithWindows(program, windows).value())));
  EXPECT_EQ(WindowsOf(tuned), windows);
}

TEST(LoopNamesTest, OutlastTheLoopsThatTheCompilerRemoves) {
  constexpr std::string_view kUnused = R"(
    func @main(%n: i64) -> (n: i64) {
      %last = while false, 0 {name = "never"} (%i, %x) { yield false, %i }
      return %n
    })";
  ASSERT_OK_AND_ASSIGN(const std::string bytes, ToBytes(MustAssemble(kUnused)));
  const std::string path = testing::TempDir() + "/removed.mlrt";
  std::ofstream(path, std::ios::binary) << bytes;
  ASSERT_OK_AND_ASSIGN(const std::string dump, Disassemble(path));
  EXPECT_THAT(dump, testing::Not(HasSubstr("while")));
  for (const Program& program :
       {Program::Load(path).value(), MustAssemble(dump, false)}) {
    EXPECT_EQ(ToBytes(program).value(), bytes);
    EXPECT_OK(WithWindows(program, {{"never", 4}}));
    EXPECT_THAT(WithWindows(program, {{"other", 4}}), FailsWith("no loop"));
  }
}

TEST(LoopNamesTest, AreUniqueWithOrWithoutThePasses) {
  constexpr std::string_view kNamesakes = R"(
    func @main(%n: i64) -> (sum: i64) {
      %a = pmap @item(%n, 0) {name = "x"}
      %b = pmap @item(%n, %a) {name = "x#2"}
      %c = pmap @item(%n, %b) {name = "x"}
      return %c
    }
    func @item(%in: future<i64>, %out: promise<i64>, %counter: i64, %i: i64) {
      %sum = await %in
      %larger = add %sum, %i
      set %out, %larger
    })";
  for (const bool optimize : {false, true}) {
    EXPECT_THAT(WindowsOf(MustAssemble(kNamesakes, optimize)),
                ElementsAre(Pair("x", 0), Pair("x#2", 0), Pair("x#3", 0)));
  }
}

}  // namespace
}  // namespace mlrt
