#include "bench/large_programs.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace mlrt::internal {
namespace {

using absl::StrCat;
using absl::Substitute;

std::string Main(std::string_view code) {
  return StrCat("func @main(%n: i64, %x: f32[4]) -> (y: f32[*]) {\n",
                "%go = less 0, %n\n", code, "return %y\n}\n");
}

// `pattern` for each $0 from 0 up to `count`, with $1 one more than $0.
std::string Repeat(int count, std::string_view pattern) {
  std::string text;
  for (int i = 0; i < count; ++i) text += Substitute(pattern, i, i + 1);
  return text;
}

// From %`from` to %`to`.
std::string Links(int size, std::string_view from, std::string_view to) {
  return StrCat("%c0 = neg %", from, "\n",
                Repeat(size / 3,
                       "%a$0 = mul %c$0, %x\n%b$0 = tanh %a$0\n"
                       "%c$1 = cum_sum %b$0, 0\n"),
                "%", to, " = neg %c", size / 3, "\n");
}

constexpr std::string_view kLoopTest = "%j = add %i, 1\n%more = less %j, %n\n";

std::string Chain(int size) { return Main(Links(size, "x", "y")); }

std::string ChainInLoop(int size) {
  return Main(StrCat("%y = while %go, %x (%i, %h) {\n",
                     Links(size, "h", "next"), kLoopTest,
                     "yield %more, %next\n}\n"));
}

// Every op of it is batched.
std::string ChainInMap(int size) {
  return Main(
      StrCat("%empty = list_new {dtype = f32}\n"
             "%all = while %go, %empty (%i, %list: list<f32[*]>) {\n"
             "%real = cast %i {to = f32}\n",
             Links(size, "real", "item"), "%longer = list_push %list, %item\n",
             kLoopTest, "yield %more, %longer\n}\n",
             "%y = list_stack %all {empty_shape = [4]}\n"));
}

// Each has a counter to replace and work to hoist.
std::string SmallLoops(int size) {
  return Main(StrCat("%y0 = neg %x\n", Repeat(size / 7, R"(
    %k$0, %y$1 = while %go, 0, %y$0 (%i, %k, %h) {
      %drive = tanh %y$0
      %sum = add %h, %drive
      %next = sigmoid %sum
      %twice = mul %next, %x
      %j = add %k, 2
      %more = less %j, %n
      yield %more, %j, %twice
    })"),
                     "\n%y = neg %y", size / 7, "\n"));
}

// Each takes over from the one before, so a change of shape takes as many
// sweeps as there are values to reach the last.
std::string CarriedValues(int size) {
  const int count = size / 2;
  return Main(StrCat(
      Repeat(count, "%r$0, "), "%y = while %go, %x", Repeat(count, ", %x"),
      " (%i, %h0: f32[?]", Repeat(count, ", %h$1: f32[?]"), ") {\n",
      "%longer = concat %h0, %x\n",
      Repeat(count, "%a$0 = neg %h$0\n%b$0 = tanh %a$0\n"), kLoopTest,
      "yield %more, %longer", Repeat(count, ", %b$0"), "\n}\n"));
}

std::string ChainOfCalls(int size) {
  return StrCat(Main("%y = call @f0(%x)\n"), Repeat(size / 2, R"(
    func @f$0(%x: f32[?]) -> f32[?] {
      %t = tanh %x
      %y = call @f$1(%t)
      return %y
    })"),
                "\nfunc @f", size / 2,
                "(%x: f32[?]) -> f32[?] { return %x }\n");
}

// Loops nested 60 deep, with the instructions shared out among them. Each
// counter might wrap around, which makes the compiler want two copies.
std::string DeepNesting(int size) {
  constexpr int kDepth = 60;
  std::string code;
  for (int level = 0; level < kDepth; ++level) {
    const std::string prefix = StrCat("%v", level, "_");
    absl::StrAppend(
        &code,
        Substitute("%k$0, %y$0 = while %go, 1, %$1 (%i, %k, %h) {\n", level,
                   level == 0 ? "x" : StrCat("in", level - 1)),
        prefix, "0 = neg %h\n",
        Repeat(size / kDepth, StrCat(prefix, "$1 = tanh ", prefix, "$0\n")),
        "%in", level, " = neg ", prefix, size / kDepth, "\n");
  }
  absl::StrAppend(&code, "%y", kDepth, " = neg %in", kDepth - 1, "\n");
  for (int level = kDepth; level > 0; --level) {
    code += Substitute(
        "%j = add %k, 1\n%more = less_equal %j, %n\nyield %more, %j, %y$0\n}\n",
        level);
  }
  return Main(code + "%y = neg %y0\n");
}

}  // namespace

std::vector<LargeProgram> LargePrograms() {
  return {{"chain", Chain},
          {"chain_in_loop", ChainInLoop},
          {"chain_in_map", ChainInMap},
          {"small_loops", SmallLoops},
          {"carried_values", CarriedValues},
          {"chain_of_calls", ChainOfCalls},
          {"deep_nesting", DeepNesting}};
}

}  // namespace mlrt::internal
