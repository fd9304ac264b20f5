// `async`, promises, `async_while`, `pmap` and variables, under every schedule.

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tests/support/matchers.h"
#include "tests/support/schedules.h"

namespace mlrt::internal {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// A loop of n iterations that computes %next from %i, %k and the future
// %acc_in.
auto AsyncWhile(std::string_view work, std::string_view more = "") {
  return LoadText(absl::StrCat(R"(
    func @main(%n: i64, %k: i64) -> (acc: i64) {
      %go = less 0, %n
      %count, %last = async_while @step(%go, 0, 1, %n, %k) {invariant_size = 2, name = "steps"}
      %acc = await %last
      return %acc
    }
    func @step(%more: promise<bool>, %i_in: future<i64>, %i_out: promise<i64>,
               %acc_in: future<i64>, %acc_out: promise<i64>, %n: i64, %k: i64) {
      %i = await %i_in
      %after = add %i, 1
      set %i_out, %after
      %go = less %after, %n
      set %more, %go
      )",
                               work, "\n}\n", more));
}

// A map of n items that computes %y from %i and %k.
auto Pmap(std::string_view work, std::string_view more = "") {
  return LoadText(absl::StrCat(R"(
    func @main(%n: i64, %k: i64) -> (ys: list<i64>) {
      %empty = list_new {dtype = i64}
      %first = list_push %empty, -1
      %ys = pmap @item(%n, %first, %k) {invariant_size = 1, name = "items"}
      return %ys
    }
    func @item(%in: future<list<i64>>, %out: promise<list<i64>>, %counter: i64, %i: i64, %k: i64) {
      )",
                               work, R"(
      %list = await %in
      %longer = list_push %list, %y
      set %out, %longer
    }
    )",
                               more));
}

// Later iterations answer sooner.
constexpr std::string_view kUnevenWait = R"(
      %phase = mod %i, 4
      %scaled = mul %phase, -40
      %micros = add %scaled, 120
      %x = delay %i, %micros
)";

TEST(AsyncWhileTest, CarriedValuesKeepTheirOrder) {
  const auto program = AsyncWhile(absl::StrCat(kUnevenWait, R"(
      %acc = await %acc_in
      %shifted = mul %acc, 10
      %next = add %shifted, %x
      set %acc_out, %next)"));
  EXPECT_EQ(RunEverywhere(*program, {0, 0}), "1");
  EXPECT_EQ(RunEverywhere(*program, {1, 0}), "10");
  EXPECT_EQ(RunEverywhere(*program, {10, 0}), "10123456789");
}

TEST(AsyncWhileTest, ForwardsAndHandsPromisesToChildren) {
  const auto program = AsyncWhile(R"(
      %odd = mod %i, 2
      case %odd {
        forward %acc_out, %acc_in
      } {
        %done = async @add_later(%acc_out, %acc_in, %i)
      })",
                                  R"(
    func @add_later(%out: promise<i64>, %in: future<i64>, %i: i64) {
      %x = delay %i, 30
      %acc = await %in
      %next = add %acc, %x
      set %out, %next
    })");
  EXPECT_EQ(RunEverywhere(*program, {20, 0}), "101");
}

TEST(AsyncWhileTest, TheEarliestFailureWinsAndNothingPastTheExitRuns) {
  const auto program = AsyncWhile(absl::StrCat(kUnevenWait, R"(
      %ahead = min %x, %k
      %gap = sub %k, %ahead
      %next = div 60, %gap
      set %acc_out, %next)"));
  EXPECT_EQ(RunEverywhere(*program, {8, 8}), "60");
  EXPECT_THAT(RunEverywhere(*program, {1'000'000, 8}),
              AllOf(HasSubstr("division by zero"),
                    HasSubstr("in @step, iteration 8 of 'steps'")));
}

TEST(AsyncWhileTest, APredicateMustHaveOneElement) {
  const auto program = LoadText(R"(
    func @main() {
      async_while @step(true)
    }
    func @step(%more: promise<bool[*]>) {
      set %more, bool[2] [true, true]
    })");
  EXPECT_THAT(RunEverywhere(*program, {}),
              HasSubstr("must have one element, not shape [2] (iteration 0)"));
}

TEST(PmapTest, CollectsInIndexOrder) {
  const auto program = Pmap(absl::StrCat(kUnevenWait, "%y = mul %x, %k"));
  EXPECT_EQ(RunEverywhere(*program, {6, 3}), "list(-1, 0, 3, 6, 9, 12, 15)");
  EXPECT_EQ(RunEverywhere(*program, {0, 3}), "list(-1)");
  EXPECT_EQ(RunEverywhere(*program, {-4, 3}), "list(-1)");
}

TEST(PmapTest, CollectsChunks) {
  std::string expected = "list(-1";
  for (int i = 0; i < 3000; ++i) absl::StrAppend(&expected, ", ", i + 2);
  EXPECT_EQ(RunEverywhere(*Pmap("%y = add %i, %k"), {3000, 2}), expected + ")");
}

// Iteration `odd` gives `rows` rows of `width`, and the others 2 rows of 64.
TEST(PmapTest, PutsLargeRowsInPlaceWhileTheyAreAlike) {
  const auto program = LoadText(absl::StrCat(R"(
    func @main(%odd: i64, %rows: i64, %width: i64) -> (sums: list<i64[*]>) {
      %empty = list_new {dtype = i64}
      %all = pmap @item(5, %empty, %odd, %rows, %width) {invariant_size = 3, step = 2}
      %count = list_size %all
      %sums = while true, %empty (%i, %so_far: list<i64[*]>) {
        %row = list_get %all, %i
        %sum = reduce_sum %row
        %longer = list_push %so_far, %sum
        %next = add %i, 1
        %more = less %next, %count
        yield %more, %longer
      }
      return %sums
    }
    func @item(%in: future<list<i64[*]>>, %out: promise<list<i64[*]>>, %counter: i64, %i: i64,
               %odd: i64, %rows: i64, %width: i64) {)",
                                             kUnevenWait, R"(
      %is_odd = equal %i, %odd
      %tall = mul %rows, [1, 0]
      %wide = mul %width, [0, 1]
      %own = add %tall, %wide
      %shape = where %is_odd, %own, [2, 64]
      %any = expand %x, %shape
      %block = ensure_shape %any {shape = [-1, -1]}
      %list = await %in
      %longer = list_push_rows %list, %block
      set %out, %longer
    })"));
  for (const int64_t odd : {0, 2, 4}) {
    for (const auto& [rows, width] :
         {std::pair(2, 64), {1, 64}, {0, 64}, {3, 64}, {2, 65}}) {
      std::vector<int64_t> sums;
      for (int64_t i = 0; i < 5; ++i) {
        sums.insert(sums.end(), i == odd ? rows : 2,
                    i * (i == odd ? width : 64));
      }
      EXPECT_EQ(RunEverywhere(*program, {odd, rows, width}),
                absl::StrCat("list(", absl::StrJoin(sums, ", "), ")"));
    }
  }
}

TEST(PmapTest, SetsElementsAndOrdersTheFlowsThatAreAwaited) {
  const auto program = LoadText(absl::StrCat(R"(
    func @main(%n: i64, %size: i64) -> (ys: list<i64>, digits: i64) {
      %empty = list_new {dtype = i64}
      %slots = list_resize %empty, %size
      %ys, %digits = pmap @item(%n, %slots, 9)
      return %ys, %digits
    }
    func @item(%in: future<list<i64>>, %out: promise<list<i64>>, %acc_in: future<i64>,
               %acc_out: promise<i64>, %counter: i64, %i: i64) {)",
                                             kUnevenWait, R"(
      %list = await %in
      %filled = list_set %list, %i, %x
      set %out, %filled
      %acc = await %acc_in
      %shifted = mul %acc, 10
      %next = add %shifted, %counter
      set %acc_out, %next
    })"));
  EXPECT_EQ(RunEverywhere(*program, {4, 4}), "list(0, 1, 2, 3), 90123");
  EXPECT_EQ(RunEverywhere(*program, {2, 3}), "list(0, 1, none), 901");
  EXPECT_THAT(RunEverywhere(*program, {50, 3}),
              HasSubstr("list_set: index 3 is out of range for a list of 3 (in "
                        "@item, iteration 3,"));
}

TEST(PmapTest, AFailureCancelsEndlessLoopsAndWaitsThatComeLater) {
  const auto program = Pmap(R"(
      %order = sub %i, %k
      %late = max %order, 0
      %kind = mod %late, 3
      %is_late = less 0, %late
      %y = if %is_late {
        %stuck = case %kind {
          %never = delay %i, 3600000000
          yield %never
        } {
          %spun = while true, 0 (%j, %a) { yield true, %j }
          yield %spun
        }
        yield %stuck
      } else {
        %slow = delay %order, 300
        %part = div 60, %slow
        yield %part
      })");
  EXPECT_THAT(RunEverywhere(*program, {9'223'372'036'854'775'807, 2}),
              HasSubstr("iteration 2 of 'items'"));
}

TEST(PmapTest, NestsWithAsyncAndAsyncWhile) {
  const auto program = Pmap(R"(
      %sum = async @triangle(%i)
      %y = await %sum)",
                            R"(
    func @triangle(%n: i64) -> i64 {
      %count, %total = async_while @step(true, 0, 0, %n) {invariant_size = 1}
      %sum = await %total
      return %sum
    }
    func @step(%more: promise<bool>, %i_in: future<i64>, %i_out: promise<i64>,
               %acc_in: future<i64>, %acc_out: promise<i64>, %n: i64) {
      %i = await %i_in
      %after = add %i, 1
      set %i_out, %after
      %go = less %i, %n
      set %more, %go
      %acc = await %acc_in
      %next = pmap @increment(%i, %acc)
      set %acc_out, %next
    }
    func @increment(%in: future<i64>, %out: promise<i64>, %counter: i64, %i: i64) {
      %acc = await %in
      %next = add %acc, 1
      set %out, %next
    })");
  EXPECT_EQ(RunEverywhere(*program, {8, 0}),
            "list(-1, 0, 1, 3, 6, 10, 15, 21, 28)");
}

TEST(AsyncTest, AChildsFailureComesBeforeItsParentsLaterOne) {
  const auto program = LoadText(R"(
    func @main(%a: i64, %b: i64) -> (r: i64) {
      %unread = async @slow(%a)
      %r = div 6, %b
      return %r
    }
    func @slow(%a: i64) {
      %x = delay %a, 200
      %q = div 6, %x
    })");
  EXPECT_EQ(RunEverywhere(*program, {1, 2}), "3");
  EXPECT_THAT(RunEverywhere(*program, {0, 2}), HasSubstr("in @slow"));
  EXPECT_THAT(RunEverywhere(*program, {0, 0}), HasSubstr("in @slow"));
  EXPECT_THAT(RunEverywhere(*program, {1, 0}), HasSubstr("in @main"));
}

TEST(AsyncTest, WorkThatWaitsForLaterWorkFailsInSerialOrder) {
  const auto program = LoadText(R"(
    func @main(%a: i64, %b: i64) -> (r: i64) {
      %p, %f: future<i64> = promise
      %first = async @waiter(%f)
      %second = async @between(%b)
      set %p, %a
      %r, %s = await_all %first, %second
      return %r
    }
    func @waiter(%f: future<i64>) -> i64 {
      %x = await %f
      %q = div 6, %x
      return %q
    }
    func @between(%b: i64) -> i64 {
      %x = delay %b, 200
      %q = div 6, %x
      return %q
    })");
  EXPECT_EQ(RunEverywhere(*program, {2, 1}), "3");
  EXPECT_THAT(RunEverywhere(*program, {0, 1}), HasSubstr("in @waiter"));
  EXPECT_THAT(RunEverywhere(*program, {0, 0}), HasSubstr("in @between"));
}

TEST(AsyncTest, ADeadlockOfManyFibersNamesTheEarliest) {
  const auto program = LoadText(R"(
    func @main(%n: i64) {
      %p, %f = promise
      while true (%i) {
        %done = async @waiter(%f)
        %more = less %i, %n
        yield %more
      }
      await %f
      set %p
    }
    func @waiter(%f: future<none>) { await %f })");
  EXPECT_THAT(
      RunEverywhere(*program, {30}),
      AllOf(HasSubstr("deadlock"), HasSubstr("in @waiter, iteration 0")));
}

TEST(AsyncTest, ADeadlockThroughAParallelLoopIsReported) {
  for (const std::string_view loop :
       {"%last = pmap @item(5, 0, %f) {invariant_size = 1}",
        "%later = async_while @step(true, 0, %f) {invariant_size = 1}\n %last "
        "= await %later"}) {
    const auto program = LoadText(absl::StrCat(R"(
      func @item(%in: future<i64>, %out: promise<i64>, %counter: i64, %i: i64, %f: future<i64>) {
        forward %out, %f
      }
      func @step(%more: promise<bool>, %in: future<i64>, %out: promise<i64>, %f: future<i64>) {
        set %more, false
        forward %out, %f
      }
      func @main() {
        %p, %f: future<i64> = promise
        )",
                                               loop, R"(
        set %p, %last
      })"));
    EXPECT_THAT(RunEverywhere(*program, {}), HasSubstr("deadlock")) << loop;
  }
}

TEST(AsyncTest, ADeadlockAtAForwardHasItsLine) {
  const auto program = LoadText(R"(func @main() {
      %p, %f: future<i64> = promise
      forward %p, %f
    })");
  EXPECT_THAT(RunEverywhere(*program, {}),
              AllOf(HasSubstr("forward: deadlock"), HasSubstr(":3)")));
}

TEST(AsyncTest, ADeadlockIsReported) {
  const auto program = LoadText(R"(
    func @main() {
      %p, %f = promise
      %done = async @waiter(%f)
      await %done
      set %p
    }
    func @waiter(%f: future<none>) {
      await %f
    })");
  EXPECT_THAT(RunEverywhere(*program, {}),
              AllOf(HasSubstr("deadlock"), HasSubstr("in @waiter")));
}

constexpr std::string_view kAppendDigit = R"(
    var @digits: i64 = 9
    func @append(%digit: i64) -> i64 {
      %old = read @digits
      %shifted = mul %old, 10
      %new = add %shifted, %digit
      assign @digits(%new)
      return %new
    })";

TEST(VariableTest, EffectsKeepTheirSerialOrderInBothLoops) {
  EXPECT_EQ(
      RunEverywhere(*Pmap(absl::StrCat(kUnevenWait, "%y = call @append(%x)"),
                          kAppendDigit),
                    {4, 0}),
      "list(-1, 90, 901, 9012, 90123)");
  const auto loop = AsyncWhile(absl::StrCat(kUnevenWait, R"(
      %child = async @append(%x)
      %next = call @append(7)
      set %acc_out, %next)"),
                               kAppendDigit);
  EXPECT_EQ(RunEverywhere(*loop, {5, 0}), "90717273747");
}

TEST(VariableTest, EffectsFollowTheSerialRunWhenItLeavesProgramOrder) {
  const auto program = LoadText(absl::StrCat(R"(
    func @main() -> (digits: i64) {
      %p, %f = promise
      %waiting = async @waiter(%f)
      %free = async @append(1)
      %a = call @append(2)
      set %p
      %digits = call @append(4)
      return %digits
    }
    func @waiter(%f: future<none>) {
      await %f
      %b = call @append(3)
    })",
                                             kAppendDigit));
  EXPECT_EQ(RunEverywhere(*program, {}), "91234");
}

TEST(VariableTest, ALaterChildGoesFirstWhileAnEarlierOneWaits) {
  const auto program = LoadText(absl::StrCat(R"(
    func @main(%divisor: i64) -> (digits: i64) {
      %p, %f: future<i64> = promise
      %waiting = async @waiter(%f)
      %free = async @append(1)
      set %p, %divisor
      %spin = equal %divisor, 0
      while %spin (%i) { yield true }
      %digits = await %waiting
      return %digits
    }
    func @waiter(%f: future<i64>) -> i64 {
      %divisor = await %f
      %digits = call @append(2)
      %part = div %digits, %divisor
      return %part
    })",
                                             kAppendDigit));
  EXPECT_EQ(RunEverywhere(*program, {1}), "912");
  EXPECT_THAT(RunEverywhere(*program, {0}), HasSubstr("division by zero"));
}

TEST(AsyncTest, TheWindowDoesNotChangeTheErrorOfALoopThatWaitsForLaterWork) {
  const auto program = LoadText(R"(
    func @main() {
      %p, %f = promise
      %done = async @map(%f)
      %x = delay 0, 500
      set %p
    }
    func @map(%f: future<none>) {
      pmap @item(2, %f) {invariant_size = 1}
    }
    func @item(%counter: i64, %i: i64, %f: future<none>) {
      %first = equal %i, 0
      if %first { await %f }
      %q = div %i, 0
    })");
  EXPECT_THAT(RunEverywhere(*program, {}), HasSubstr("iteration 0"));
}

}  // namespace

}  // namespace mlrt::internal
