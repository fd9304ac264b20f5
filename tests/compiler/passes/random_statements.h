// The straight-line code of random programs.

#ifndef MLRT_TESTS_COMPILER_PASSES_RANDOM_STATEMENTS_H_
#define MLRT_TESTS_COMPILER_PASSES_RANDOM_STATEMENTS_H_

#include <cstdint>
#include <string_view>

namespace mlrt::internal {

enum class Trait : uint8_t {
  kPlain,
  kGrows,    // Its result is clamped, to stay exact.
  kChecked,  // It can fail, but seldom does.
  kRisky,    // It often fails.
  kRounds,   // Only for programs that are not exact.
};

// Instructions, separated by "; ". In them ^ is the previous one's result, and
// $ and a letter is a random operand:
//
//   I  an i64      B  a bool      N  a number of the program's type, T
//   V  a T[3]      M  a T[3,3]    D  a T[?] of any size      L  a list<T[3]>
//   i  the index of the innermost loop, which may be an i32
//   c  a small i64 constant       k  a small T constant      T  the type
struct Statement {
  char kind;  // Of its result.
  std::string_view code;
  Trait trait = Trait::kPlain;
};

inline constexpr Statement kRowReads[] = {
    {'V', "gather %vectors, $i", Trait::kChecked},
    {'V', "gather %vectors, $i {negative = 0}", Trait::kChecked},
    {'M', "gather %matrices, $i", Trait::kChecked},
    {'I', "gather %integers, $i", Trait::kChecked},
    {'D', "gather %wide, $i", Trait::kChecked},
    {'V', "list_new {dtype = $T}; list_push_rows ^, %vectors; list_get ^, $i",
     Trait::kChecked},
};

inline constexpr Statement kStatements[] = {
    {'I', "add $I, $I"},
    {'I', "mul $c, $I"},
    {'I', "sub $I, $c"},
    {'I', "mod $I, 5"},
    {'I', "max $I, $I"},
    {'I', "where $B, $I, $c"},
    {'I', "cast $N {to = i64}"},
    {'I', "size $D"},
    {'I', "shape $V; gather ^, 0"},
    {'I', "list_size $L"},
    {'I', "arg_max $V"},
    {'I', "delay $I, 1"},
    {'I', "read @count"},
    {'I', "cast $i {to = i64}; sub ^, $c; div $I, ^", Trait::kRisky},
    {'I', "cast $i {to = i64}; sub ^, 4; mod 100, ^", Trait::kRisky},
    {'I', "sub %n, $c; div 60, ^", Trait::kRisky},
    {'I', "div 7, $I", Trait::kRisky},
    {'B', "less $I, $I"},
    {'B', "mod $I, 3; not_equal ^, 0"},
    {'B', "greater $N, $k"},
    {'B', "and $B, $B"},
    {'B', "not $B"},
    {'N', "mod $I, 5; cast ^ {to = $T}"},
    {'N', "reduce_sum $V", Trait::kGrows},
    {'N', "reduce_sum $D", Trait::kGrows},
    {'N', "reduce_max $M"},
    {'N', "reduce_min $V, 0 {keep_dims = 1}; squeeze ^"},
    {'N', "matmul $V, $V", Trait::kGrows},
    {'N', "gather $V, 1"},
    {'N', "mod $I, 4; gather $V, ^", Trait::kRisky},
    {'N', "gather $D, $i", Trait::kRisky},
    {'V', "add $V, $V", Trait::kGrows},
    {'V', "mul $V, $N; sub ^, $V", Trait::kGrows},
    {'V', "pow $V, $T 2", Trait::kGrows},
    {'V', "neg $V; relu ^"},
    {'V', "less $V, $V; where ^, $V, $N"},
    {'V', "matmul $V, $M", Trait::kGrows},
    {'V', "matmul $V, %matrix", Trait::kGrows},
    {'V', "matmul $M, $V", Trait::kGrows},
    {'V', "unsqueeze $V, 0; matmul ^, %matrix; reshape ^, [3]", Trait::kGrows},
    {'V', "reduce_sum $M, -1", Trait::kGrows},
    {'V', "reduce_max $M, [0]"},
    {'V', "cum_sum $V, 0 {reverse = 1}", Trait::kGrows},
    {'V', "concat $V, $V; slice ^, [2], [5]"},
    {'V', "slice $V, [-1], [-4], [0], [-1]"},
    {'V', "pad $V, [1, -1], $N"},
    {'V', "gather $M, 2 {axis = -1}"},
    {'V', "gather $V, [2, 0, 0]"},
    {'V', "reshape $M, [-1]; slice ^, [1], [9], [0], [3]"},
    {'V', "unsqueeze $V, 1; add ^, $M; reduce_max ^, 0", Trait::kGrows},
    {'V', "mul $M, $V; reduce_sum ^, -1; sub ^, $N", Trait::kGrows},
    {'V', "reshape $M, [9]; neg ^; slice ^, [-5], [7]; abs ^"},
    {'V', "reduce_mean $M, 1 {keep_dims = 1}; squeeze ^, 1", Trait::kRounds},
    {'V', "read @state"},
    {'V', "max $D, $V", Trait::kRisky},
    {'V', "reshape $D, [3]", Trait::kRisky},
    {'V', "list_get $L, -1", Trait::kRisky},
    {'V', "tanh $V; mul ^, $V; add ^, $T 0.1", Trait::kRounds},
    {'V', "softmax $V", Trait::kRounds},
    {'V', "div $V, $V", Trait::kRounds},
    {'M', "transpose $M"},
    {'M', "add $M, $V", Trait::kGrows},
    {'M', "unsqueeze $V, 1; mul ^, $V", Trait::kGrows},
    {'M', "matmul $M, $M", Trait::kGrows},
    {'M', "transpose $M {perm = [1, 0]}; matmul $M, ^", Trait::kGrows},
    {'M', "concat $M, $M {axis = 1}; slice ^, [1], [4], [-1]"},
    {'M', "reverse $M, 0"},
    {'M', "expand $V, [3, 3]"},
    {'M',
     "reshape $M, [1, 1, 3, 3]; max_pool ^ {window = [2, 2], "
     "pads = [0, 0, 1, 1]}; squeeze ^, [0, 1]",
     Trait::kRounds},
    {'M', "sigmoid $M", Trait::kRounds},
    {'D', "concat $D, $V"},
    {'D', "concat $D, $D; slice ^, [1], [7]"},
    {'D', "mod $I, 4; unsqueeze ^, 0; slice $V, [0], ^"},
    {'D', "abs $D; sub ^, $N", Trait::kGrows},
    {'D', "unsqueeze $D, 1; sub ^, $V; reduce_min ^, 1", Trait::kGrows},
    {'D', "read @trace"},
    {'D', "neg $D; min ^, $D; abs ^", Trait::kRisky},
    {'L', "list_push $L, $V"},
    {'L', "list_set $L, 0, $V", Trait::kRisky},
};

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_COMPILER_PASSES_RANDOM_STATEMENTS_H_
