#include "tests/compiler/passes/random_programs.h"

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "runtime/value/type.h"
#include "tests/compiler/passes/random_counters.h"
#include "tests/compiler/passes/random_statements.h"

namespace mlrt::internal {
namespace {

using absl::StrCat;
using Names = std::vector<std::string>;

constexpr std::string_view kKinds = "IBNVVVMDL";
constexpr int kMostTrips = 8;
constexpr int kDeepest = 3;

std::string Join(const Names& names) { return absl::StrJoin(names, ", "); }

class Generator {
 public:
  explicit Generator(uint64_t seed)
      : dice_(seed),
        dtype_(dice_.OneIn(4) ? DType::kI64 : DType::kF32),
        type_(Name(dtype_)),
        takes_risks_(dice_.OneIn(2)),
        budget_(2 + dice_.Below(dice_.OneIn(8) ? 30 : 8)) {
    program_.is_exact = dtype_ == DType::kI64 || !dice_.OneIn(4);
  }

  RandomProgram Generate() && {
    AddInputs();
    program_.text =
        StrCat("var @count: i64 = 1\nvar @state: ", type_, "[3] = ", type_,
               "[3] 2\nvar @trace: ", type_, "[?] = ", type_, "[1] 1\n");
    const int budget = budget_;
    for (const int count = dice_.OneIn(4) ? 1 + dice_.Below(2) : 0;
         num_functions_ < count; ++num_functions_) {
      AddFunction();
    }
    budget_ = budget;
    StartFunction();
    const std::string digest = Block([&] {
      Loop();
      while (budget_ > 0) Step();
    });
    Names outputs = {digest};
    Names results = {"digest: i64[*]"};
    for (char kind : std::string_view("INVMD")) {
      outputs.push_back(scope_.values[kind].back());
      results.push_back(StrCat(std::string(1, kind), ": ", TypeOf(kind)));
    }
    absl::StrAppend(&program_.text, "func @main(", Join(parameters_), ") -> (",
                    Join(results), ") {\n", code_, "  return ", Join(outputs),
                    "\n}\n");
    return std::move(program_);
  }

 private:
  struct Scope {
    std::map<char, Names> values;  // By kind.
    std::string index = "%zero";
    int depth = 0;
    // What must reach an output.
    std::vector<std::pair<char, std::string>> observed;
  };

  // Declared types say nothing of shapes, which leaves them to `infer`.
  std::string TypeOf(char kind) const {
    if (kind == 'L') return StrCat("list<", type_, "[*]>");
    return StrCat(kind == 'I' ? "i64" : kind == 'B' ? "bool" : type_, "[*]");
  }

  void AddInput(const std::string& name, const Value& value) {
    Type type = Type::Of(value);
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (dice_.OneIn(axis == 0 ? 3 : 6)) type.shape[axis] = kUnknownDim;
    }
    input_names_.push_back(name);
    parameters_.push_back(StrCat(name, ": ", type));
    program_.inputs.push_back(value);
  }

  Value Tensor(DType dtype, const Shape& shape) {
    Value tensor = Value::Allocate(dtype, shape, nullptr).value();
    for (int64_t i = 0; i < shape.num_elements(); ++i) {
      const int element = dice_.Below(7) - 3;
      if (dtype == DType::kI64) {
        tensor.mutable_data<int64_t>()[i] = element;
      } else {
        tensor.mutable_data<float>()[i] =
            static_cast<float>(element) * (program_.is_exact ? 1.0F : 0.37F);
      }
    }
    return tensor;
  }

  void AddInputs() {
    const auto rows = [&] {
      return takes_risks_ && dice_.OneIn(5) ? dice_.Below(6) : kMostTrips;
    };
    AddInput("%n", Value::Of<int64_t>(dice_.Below(kMostTrips + 2) - 1));
    // Adding these keeps a constant from the compiler.
    AddInput("%zero", Value::Of<int64_t>(0));
    AddInput("%zero32", Value::Of<int32_t>(0));
    AddInput("%flag", Value::Of(!dice_.OneIn(3)));
    AddInput("%vector", Tensor(dtype_, {3}));
    AddInput("%matrix", Tensor(dtype_, {3, 3}));
    AddInput("%some", Tensor(dtype_, {dice_.Below(4)}));
    AddInput("%vectors", Tensor(dtype_, {rows(), 3}));
    AddInput("%matrices", Tensor(dtype_, {rows(), 3, 3}));
    AddInput("%integers", Tensor(DType::kI64, {rows()}));
    AddInput("%wide", Tensor(dtype_, {rows(), dice_.Below(7)}));
  }

  void StartFunction() {
    code_.clear();
    scope_ = {.values = {{'I', {"2", "%n"}},
                         {'B', {"true", "%flag"}},
                         {'N', {type_ + " 2"}},
                         {'V', {type_ + "[3] [1, -2, 0]", "%vector"}},
                         {'M', {"%matrix"}},
                         {'D', {"%vector", "%some"}}}};
    scope_.values['L'] = {Emit("list_new {dtype = $T}")};
  }

  void AddFunction() {
    StartFunction();
    scope_.values['I'].emplace_back("%a");
    scope_.values['V'].emplace_back("%b");
    scope_.depth = kDeepest - 1;
    const std::string digest = Block([&] {
      // A recursion that is never taken still keeps the function a function.
      if (dice_.OneIn(3)) {
        Line("if " + Emit("less %zero, 0") + " {");
        Line(StrCat("  %_, %_ = call @f", num_functions_, "(%a, %b, ",
                    Join(input_names_), ")"));
        Line("}");
      }
      Steps();
    });
    absl::StrAppend(&program_.text, "func @f", num_functions_,
                    "(%a: i64[*], %b: ", TypeOf('V'), ", ", Join(parameters_),
                    ") -> (i64[*], ", TypeOf('V'), ") {\n", code_, "  return ",
                    digest, ", ", Pick('V'), "\n}\n");
  }

  std::string NewName() { return StrCat("%v", num_names_++); }
  void Line(const std::string& text) {
    absl::StrAppend(&code_, std::string(2 * indent_, ' '), text, "\n");
  }

  // Favours recent values, so that work forms chains.
  std::string Pick(char kind) {
    const Names& names = scope_.values[kind];
    return dice_.OneIn(2) ? names.back() : names[dice_.Below(names.size())];
  }

  std::string Operand(char letter) {
    if (letter == 'i') return scope_.index;
    if (letter == 'T') return type_;
    if (letter == 'c') return StrCat(dice_.Below(kMostTrips));
    if (letter == 'k') return StrCat(type_, " ", dice_.Below(3));
    return Pick(letter);
  }

  // Adds code written as a Statement's is, and returns its result.
  std::string Emit(const std::string& code) {
    std::string result;
    for (std::string_view instruction : absl::StrSplit(code, "; ")) {
      std::string text;
      for (size_t i = 0; i < instruction.size(); ++i) {
        text += instruction[i] == '^'   ? result
                : instruction[i] == '$' ? Operand(instruction[++i])
                                        : std::string(1, instruction[i]);
      }
      result = NewName();
      Line(StrCat(result, " = ", text));
    }
    return result;
  }

  void Define(char kind, const std::string& name, bool can_fail) {
    scope_.values[kind].push_back(name);
    if (can_fail || dice_.OneIn(4)) scope_.observed.emplace_back(kind, name);
  }

  // Runs `fill`, and returns an i64 that depends on all that it observed.
  std::string Block(absl::FunctionRef<void()> fill) {
    scope_.observed.clear();
    fill();
    std::string digest = "0";
    for (const auto& [kind, name] : std::exchange(scope_.observed, {})) {
      const std::string term =
          kind == 'I' ? name
          : kind == 'L'
              ? Emit("list_stack " + name +
                     " {empty_shape = [3]}; cast ^ {to = i64}; cum_sum ^, 0; "
                     "reduce_sum ^")
              : Emit("cast " + name + " {to = i64}; reduce_sum ^");
      digest = digest == "0"
                   ? term
                   : Emit(StrCat("mul ", digest, ", 3; add ^, ", term));
    }
    return digest;
  }

  // The text of a region. What `fill` defines goes out of scope.
  std::string Nested(absl::FunctionRef<Names()> fill) {
    const Scope outer = scope_;
    std::string before = std::exchange(code_, "");
    ++indent_;
    ++scope_.depth;
    Line("yield " + Join(fill()));
    --indent_;
    scope_ = outer;
    Line("}");
    code_.pop_back();
    return "{\n" + std::exchange(code_, std::move(before));
  }

  void Steps() {
    for (int count = 1 + dice_.Below(6); count > 0; --count) Step();
  }

  void Step() {
    const bool may_nest = budget_-- > 0 && scope_.depth < kDeepest;
    const int roll = dice_.Below(24);
    if (roll < 4 && may_nest) return Loop();
    if (roll < 6 && may_nest) return Branch();
    if (roll == 6) return Assign();
    if (roll > 19 && num_functions_ > 0 && scope_.depth < kDeepest - 1) {
      return Call();
    }
    Add(kStatements[dice_.Below(std::size(kStatements))]);
  }

  void Add(const Statement& statement) {
    const Trait trait = statement.trait;
    if ((trait == Trait::kRisky && !takes_risks_) ||
        (trait == Trait::kRounds && program_.is_exact)) {
      return;
    }
    const std::string result = Emit(
        StrCat(statement.code,
               trait == Trait::kGrows ? "; min ^, $T 9; max ^, $T -9" : ""));
    Define(statement.kind, result,
           trait == Trait::kRisky || trait == Trait::kChecked);
  }

  void Assign() {
    // The variable, its shape and the new value.
    constexpr const char* kAssignments[][3] = {
        {"count", "[]", "read @count; add ^, $I"},
        {"state", "[3]", "cast $V {to = $T}"},
        {"trace", "[-1]", "read @trace; concat ^, $V"}};
    const int choice = dice_.Below(3);
    const auto& [variable, shape, code] = kAssignments[choice];
    const std::string value = Emit(code);
    const std::string name = NewName();
    const std::string type =
        choice == 0 ? "i64" : type_ + (choice == 1 ? "[3]" : "[?]");
    Line(StrCat(name, ": ", type, " = ensure_shape ", value,
                " {shape = ", shape, "}"));
    Line(StrCat("assign @", variable, "(", name, ")"));
  }

  void Call() {
    const Names results = {NewName(), NewName()};
    const int callee = dice_.Below(num_functions_);
    Line(StrCat(Join(results), " = call @f", callee, "(",
                Join({Pick('I'), Pick('V')}), ", ", Join(input_names_), ")"));
    Define('I', results[0], true);
    Define('V', results[1], false);
  }

  void Branch() {
    const char kind = kKinds[dice_.Below(kKinds.size())];
    const auto branch = [&] {
      return Nested([&] { return Names{Block([&] { Steps(); }), Pick(kind)}; });
    };
    const bool is_case = dice_.OneIn(4);
    std::string text = is_case          ? "case " + Pick('I')
                       : dice_.OneIn(2) ? "if %flag"
                                        : "if " + Pick('B');
    text += " " + branch();
    text += (is_case ? " " : " else ") + branch();
    const Names results = {NewName(), NewName()};
    Line(StrCat(Join(results), " = ", text));
    Define('I', results[0], true);
    Define(kind, results[1], false);
  }

  std::string Opaque(const RandomCounter& counter, int64_t value) {
    if (dice_.OneIn(2)) return counter.Literal(value);
    return Emit(StrCat("add %zero", counter.is_narrow ? "32, " : ", ",
                       counter.Literal(value)));
  }

  std::string Compare(const RandomCounter& counter, const std::string& value,
                      const std::string& bound) {
    const int form = dice_.Below(5);
    if (form == 0)
      return Emit(StrCat(counter.swapped, " ", bound, ", ", value));
    return Emit(StrCat(form == 1 ? counter.opposite : counter.comparison, " ",
                       value, ", ", bound, form == 1 ? "; not ^" : ""));
  }

  // The lists of a `while`. Position 0 is the condition and the iteration.
  struct LoopText {
    Names starts = {""};
    Names arguments;
    Names yields = {""};
    Names results;
  };

  // Returns the value inside the loop. The caller adds what it yields.
  std::string Carry(LoopText& loop, const std::string& start,
                    const std::string& type) {
    std::string name = NewName();
    loop.starts.push_back(start);
    loop.arguments.push_back(StrCat(name, ": ", type));
    loop.results.push_back(NewName());
    return name;
  }

  // Adds the first condition and returns what makes the next, given the body's
  // iteration.
  std::function<std::string()> Control(LoopText& loop, std::string& index) {
    const std::string iteration = index;
    const auto below = [this, iteration](const std::string& count) {
      return Emit(StrCat("add ", iteration, ", 1; less ^, ", count));
    };
    if (dice_.OneIn(2)) {
      const std::string count = dice_.OneIn(2) ? "%n"
                                : dice_.OneIn(2)
                                    ? Operand('c')
                                    : Emit("dim %vectors {axis = 0}");
      loop.starts[0] = Emit("less 0, " + count);
      return [=] { return below(count); };
    }
    const RandomCounter counter(dice_);
    const std::string start = Opaque(counter, counter.start);
    const std::string bound = Opaque(counter, counter.bound);
    loop.starts[0] =
        dice_.OneIn(5) ? Pick('B') : Compare(counter, start, bound);
    const std::string name =
        Carry(loop, start, counter.is_narrow ? "i32" : "i64");
    loop.yields.emplace_back();
    if (counter.start == 0 && counter.step == 1) index = name;
    return [=, this, &loop] {
      loop.yields[1] =
          Emit(StrCat(counter.step < 0 ? "sub " : "add ", name, ", ",
                      counter.Literal(std::abs(counter.step))));
      std::string more =
          Compare(counter, counter.tests_next ? loop.yields[1] : name, bound);
      if (counter.EndsWithin(kMostTrips) && !dice_.OneIn(6)) return more;
      return Emit(StrCat("and ", more, ", ", below(StrCat(kMostTrips))));
    };
  }

  void Loop() {
    const std::string iteration = NewName();
    LoopText loop = {.arguments = {iteration}};
    std::string index = iteration;
    const std::function<std::string()> next_condition = Control(loop, index);
    const size_t first_carried = loop.results.size();
    std::string kinds;
    Names carried;
    for (int count = dice_.OneIn(3) ? 0 : dice_.Below(4); count > 0; --count) {
      kinds += kKinds[dice_.Below(kKinds.size())];
      carried.push_back(Carry(loop, Pick(kinds.back()), TypeOf(kinds.back())));
    }
    const int output_form = dice_.Below(6);
    const bool lists_digests = output_form == 5 || !dice_.OneIn(4);
    const std::string outputs = Carry(
        loop,
        output_form == 0
            ? Emit("list_new {dtype = $T}; list_push_rows ^, %vectors")
        : output_form == 5
            ? Emit(StrCat(
                  "list_new {dtype = $T}; list_resize ^, ",
                  takes_risks_ && dice_.OneIn(3) ? "$c" : StrCat(kMostTrips)))
            : Pick('L'),
        TypeOf('L'));
    const std::string digests =
        lists_digests
            ? Carry(loop, Emit("list_new {dtype = i64}"), "list<i64[*]>")
            : Carry(loop, "0", "i64[*]");

    const std::string body = Nested([&] {
      scope_.index = index;
      scope_.values['I'].push_back(iteration);
      for (size_t i = 0; i < carried.size(); ++i) {
        scope_.values[kinds[i]].push_back(carried[i]);
      }
      const std::string digest = Block([&] {
        for (int count = dice_.Below(3); count > 0; --count) {
          Add(kRowReads[dice_.Below(std::size(kRowReads))]);
        }
        Steps();
      });
      for (char kind : kinds) loop.yields.push_back(Pick(kind));
      loop.yields.push_back(
          output_form % 5 == 0 ? Emit("list_set " + outputs + ", $i, $V")
          : output_form == 1   ? Emit("list_push_rows " + outputs + ", $M")
          : output_form == 2   ? outputs
                               : Emit("list_push " + outputs + ", $V"));
      loop.yields.push_back(Emit(StrCat(
          lists_digests ? "list_push " : "sub ",
          lists_digests ? Join({digests, digest}) : Join({digest, digests}))));
      loop.yields[0] = next_condition();
      if (dice_.OneIn(5)) loop.yields[0] = Emit("and $B, " + loop.yields[0]);
      return loop.yields;
    });

    constexpr const char* kWindows[] = {", parallel_iterations = 1",
                                        ", parallel_iterations = 2",
                                        ", max_auto_window = 2"};
    Line(StrCat(Join(loop.results), " = while ", Join(loop.starts),
                " {name = \"", iteration.substr(1), "\"",
                dice_.OneIn(8) ? kWindows[dice_.Below(3)] : "", "} (",
                Join(loop.arguments), ") ", body));
    if (first_carried > 0) {
      Define('I', Emit("cast " + loop.results[0] + " {to = i64}"), false);
    }
    for (size_t i = 0; i < kinds.size(); ++i) {
      Define(kinds[i], loop.results[first_carried + i], false);
    }
    std::string list = loop.results.end()[-2];
    if (output_form == 5) {  // Drops the elements that no iteration set.
      list = Emit(StrCat("list_size ", loop.results.back(), "; list_resize ",
                         list, ", ^"));
    }
    Define('L', list, true);
    Define('I',
           lists_digests
               ? Emit("list_stack " + loop.results.back() +
                      " {empty_shape = []}; cum_sum ^, 0; reduce_sum ^")
               : loop.results.back(),
           true);
  }

  Dice dice_;
  const DType dtype_;
  const std::string type_;
  const bool takes_risks_;
  int budget_;  // Of steps, after which nothing more nests.
  RandomProgram program_;
  Names input_names_;
  Names parameters_;
  int num_functions_ = 0;
  int num_names_ = 0;
  Scope scope_;
  std::string code_;
  size_t indent_ = 1;
};

}  // namespace

Seeds SeedsToTry(uint64_t count) {
  const auto setting = [](const char* name, uint64_t fallback) -> uint64_t {
    const char* text = std::getenv(name);
    return text == nullptr ? fallback : std::stoull(text);
  };
  return {setting("MLRT_FIRST_SEED", 0), setting("MLRT_NUM_SEEDS", count)};
}

RandomProgram MakeRandomProgram(uint64_t seed) {
  return Generator(seed).Generate();
}

}  // namespace mlrt::internal
