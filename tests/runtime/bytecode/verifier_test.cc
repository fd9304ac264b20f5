#include "runtime/bytecode/verifier.h"

#include <string>
#include <utility>
#include <vector>

#include "tests/support/matchers.h"
#include "tests/support/text.h"

namespace mlrt::internal {
namespace {

// Each is the body of a program, and part of its error.
using Cases = std::vector<std::pair<std::string, std::string>>;

absl::StatusOr<Module> ParseBody(const std::string& body) {
  return ParseToy("func @main(%go: bool, %n: i64, %x: f32[?]) {\n" + body + R"(
    }
    var @v: f32[2] = 0
    func @nothing() {}
    func @two(%x: f32[2]) -> (f32[2], i64) { return %x, 1 }
    func @later() -> future<none> { %f = async @nothing()
                                    return %f }
    func @fulfil(%p: promise<i64>) { set %p, 1 }
    func @step(%more: promise<bool>, %in: future<i64>, %out: promise<i64>, %limit: i64) {
      set %more, false
      forward %out, %in
    }
    func @item(%in: future<f32[?]>, %out: promise<f32[?]>, %counter: i64, %index: i64) {
      forward %out, %in
    }
    func @leaky(%in: future<f32[2]>, %out: promise<f32[?]>, %counter: i64, %index: i64) {
      set %out, f32[3] 0
    }
    func @sharing(%counter: i64, %index: i64, %p: promise<i64>) { set %p, 1 })");
}

void ExpectRefused(const Cases& cases, const std::string& prelude = "") {
  for (const auto& [body, error] : cases)
    EXPECT_THAT(ParseBody(prelude + body), FailsWith(error)) << body;
}

constexpr char kPromise[] = "%p, %f: future<i64> = promise\n";

TEST(VerifierTest, AcceptsEachWayToConsumeAPromise) {
  for (const std::string body : {
           "set %p, %n",
           "forward %p, %f",
           "call @fulfil(%p)",
           "%done = async @fulfil(%p)",
           "if %go { set %p, 1 } else { call @fulfil(%p) }",
           "case %n { set %p, 1 } { set %p, 2 } { if %go { set %p, 3 } else { "
           "set %p, 4 } }",
           "set %p, 1\nwhile %go (%i) { %q, %g = promise\nset %q\nawait "
           "%f\nyield false }",
       }) {
    EXPECT_OK(ParseBody(kPromise + body)) << body;
  }
}

TEST(VerifierTest, PromisesAreLinear) {
  ExpectRefused(
      {
          {"", "2:23: promise: promise %p is never consumed"},
          {"set %p, 1\nset %p, 2", "4:1: set: promise %p is consumed twice"},
          {"if %go { set %p, 1 }", "consumed in some branches only"},
          {"if %go {} else { set %p, 1 }", "consumed in some branches only"},
          {"case %n { set %p, 1 } { set %p, 1 } {}",
           "consumed in some branches only"},
          {"if %go { set %p, 1 } else { set %p, 2 }\nset %p, 3",
           "consumed twice"},
          {"while %go (%i) { set %p, 1\nyield false }",
           "made outside the loop"},
          {"%q = while %go, %p (%i, %c) { yield false, %c }",
           "a promise cannot be carried"},
          {"%q = if %go { yield %p } else { yield %p }",
           "cannot yield a promise"},
          {"pmap @sharing(%n, %p) {invariant_size = 1}",
           "a promise cannot be an invariant"},
          {"%q = same %p", "a plain value"},
          {"set %p, 1.5", "is f32, which does not fit i64"},
          {"set %p", "expected 2 operands"},
          {"set %f, 1", "must be a promise"},
          {"forward %p, 1", "does not fit future<i64>"},
      },
      kPromise);
  EXPECT_THAT(ParseToy("func @main() {}\nfunc @f(%p: promise<none>) {}"),
              FailsWith("2:6: promise %p is never consumed"));
  EXPECT_THAT(ParseToy("func @main() {}\nfunc @f(%p: promise<none>) -> "
                       "promise<none> { return %p }"),
              FailsWith("cannot return"));
}

TEST(VerifierTest, APromiseMayOnlyBeNarrowed) {
  EXPECT_OK(ParseBody(
      "%p: promise<f32[2]>, %f: future<f32[?]> = promise\nset %p, f32[2] 0"));
  ExpectRefused(
      {{"%p: promise<f32[?]>, %f: future<f32[2]> = promise\nset %p, %x",
        "does not fit its declared type"}});
}

TEST(VerifierTest, ChecksSerialControlFlow) {
  ExpectRefused({
      {"if %n {}", "the condition is i64, which does not fit bool[*]"},
      {"if {}", "expected 1 operand"},
      {"case %go {}", "the index is bool"},
      {"%r = if %go { yield 1 } else { yield 1.5 }",
       "i64 in one branch and f32 in another"},
      {"%r = if %go { yield 1 }", "from every branch"},
      {"if %go { yield 1 } else { yield 2 }", "expected 1 result(s), found 0"},
      {"%r: i64[2] = if %go { yield [1, 2] } else { yield [1] }",
       "%r is i64[?]"},
      {"while %n (%i) { yield false }", "the first condition is i64"},
      {"while %go (%i) { yield 1 }", "the next condition is i64"},
      {"while %go (%i) {}", "value(s) to yield"},
      {"while %go (%i: i32) { yield false }", "the iteration is i32"},
      {"%r = while %go, f32[2] 0 (%i, %c) { yield false, %x }",
       "the yield for carried value 0 is f32[?]"},
      {"%r = while %go, %x (%i, %c: f32[2]) { yield false, %c }",
       "the start of carried value 0"},
      {"while %go {step = 0} (%i) { yield false }", "must be at least 1"},
      {"while %go {invariant_size = 0} (%i) { yield false }",
       "unknown attribute"},
      {"call @absent()", "there is no function @absent"},
      {"%a, %b = call @two()", "expected 1 argument(s), found 0"},
      {"%a, %b = call @two(%x)",
       "argument 0 is f32[?], which does not fit f32[2]"},
      {"%a = call @two(f32[2] 0)", "expected 2 result(s), found 1"},
      {"return 1", "returns 1 value(s), but declares 0"},
      {"%a = read @absent", "there is no variable @absent"},
      {"assign @v(%x)", "does not fit f32[2]"},
  });
}

TEST(VerifierTest, ChecksFibersAndParallelLoops) {
  EXPECT_OK(ParseBody(R"(
    %a, %b = async @two(f32[2] 0)
    %c: f32[2], %d: i64 = await_all %a, %b
    await_all %a, %b
    %e: future<i64> = async_while @step(%go, 0, %n) {invariant_size = 1}
    %g: f32[?] = pmap @item(%n, f32[2] 0))"));
  ExpectRefused({
      {"await %n", "must be a future"},
      {"%f = async @later()", "cannot return future<none>"},
      {"%a, %b = async @two(f32[2] 0)\n%c = await_all %a, %b",
       "expected 2 result(s)"},
      {"%f = async_while @step(%go, 0, %n)", "body parameters"},
      {"%f = async_while @step(%go, 0, %n) {invariant_size = 3}",
       "only 2 operand(s) follow"},
      {"%f = async_while @step(%go, 0, %n) {invariant_size = -1}",
       "invariant_size is -1"},
      {"%f = async_while @step(%go, 1.5, %n) {invariant_size = 1}",
       "the start of carried value 0"},
      {"%f = async_while @step(%go, 0, %x) {invariant_size = 1}",
       "invariant 0 is f32[?]"},
      {"async_while @step()", "the first condition is missing"},
      {"%y = pmap @item(%go, %x)", "max_iterations is bool"},
      {"%y = pmap @item(%n, %x) {parallel_iterations = 0}",
       "must be at least 1"},
      {"%y = pmap @step(%n, 0)", "the loop's index"},
      {"%y = pmap @leaky(%n, f32[2] 0)", "the promise for carried value 0"},
  });
}

TEST(VerifierTest, ChecksOps) {
  // A shape that cannot work is an error only for a run that reaches it.
  EXPECT_OK(ParseBody("%a: i64[7] = broadcast [1, 2], [1, 2, 3]"));
  EXPECT_OK(ParseBody("%a: f32[*] = same %x"));
  ExpectRefused({
      {"%a: f32[7] = broadcast [1, 2], [1, 2, 3]",
       "does not fit its declared type"},
      {"%a: f32[2] = same %x",
       "%a is f32[?], which does not fit its declared type f32[2]"},
      {"%a = pair 1, 2", "gives 2 result(s), not 1"},
      {"%a = broadcast 1", "takes the operands (a, b), but has 1"},
      {"%a = same 1 {label = 3}", "must be a string"},
  });
}

TEST(VerifierTest, ChecksTheEntryFunction) {
  EXPECT_THAT(ParseToy("func @main() -> i64 { return 1 }"),
              FailsWith("every output needs a name"));
  EXPECT_THAT(ParseToy("func @main() -> (a: i64, a: i64) { return 1, 2 }"),
              FailsWith("two outputs are named 'a'"));
  EXPECT_THAT(ParseToy("func @main(%f: future<i64>) {}"),
              FailsWith("cannot be a future<i64>"));
  EXPECT_THAT(ParseToy("func @main() -> (a: f32) { return 1 }"),
              FailsWith("result 0 is i64"));
}

TEST(VerifierTest, ChecksWhatTextCannotSpell) {
  using Damage = void (*)(Function&);
  const std::pair<Damage, std::string> cases[] = {
      {[](Function& f) { f.body.instructions[1].operands[0] = 99; },
       "in @main: t.mlasm:3: same: value 99 is out of range"},
      {[](Function& f) { f.body.arguments[0] = -1; },
       "value -1 is out of range"},
      {[](Function& f) { f.body.instructions[1].results = {0}; },
       "%go is defined twice"},
      {[](Function& f) {
         f.body.instructions[1].operands = f.body.instructions[1].results;
       },
       "%b is not defined here"},
      {[](Function& f) {
         f.body.instructions[1].operands =
             f.body.instructions[0].regions[0].instructions[0].results;
       },
       "%a is not defined here"},
      {[](Function& f) { f.body.instructions[0].regions.pop_back(); },
       "expected 2 region(s)"},
      {[](Function& f) { f.body.instructions[1].regions.emplace_back(); },
       "takes no region"},
      {[](Function& f) { f.values[0].type.is_vacant = true; },
       "not a valid type"},
      {[](Function& f) { f.name = "nothing"; }, "there is no function @main"},
  };
  for (const auto& [damage, error] : cases) {
    ASSERT_OK_AND_ASSIGN(Module module,
                         ParseBody("if %go { %a = same %n }\n%b = same %n"));
    damage(module.functions[0]);
    EXPECT_THAT(Verify(module), FailsWith(error));
  }
}

}  // namespace

}  // namespace mlrt::internal
