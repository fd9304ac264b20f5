// A host in C. It runs a recurrent network over a few rows, and prints each
// step's state while the loop is still running.
//
//   mlrt-compile examples/rnn.onnx -o rnn.mlrt
//   c_host rnn.mlrt

#include <stdio.h>
#include <stdlib.h>

#include "mlrt/c/mlrt.h"

static void check(mlrt_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", mlrt_error_message(error));
  mlrt_error_free(error);
  exit(1);
}

static void print(const char* label, const mlrt_tensor* tensor) {
  const float* elements = mlrt_tensor_data(tensor);
  printf("%s", label);
  for (int64_t i = 0; i < mlrt_tensor_num_elements(tensor); ++i)
    printf(" %.3f", elements[i]);
  printf("\n");
}

// A server would hand the iteration to another thread, and free it there.
static void on_iteration(void* user, mlrt_iteration* iteration) {
  (void)user;
  print("state", mlrt_values_tensor(mlrt_iteration_outputs(iteration), 0));
  mlrt_iteration_free(iteration);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: c_host rnn.mlrt\n");
    return 2;
  }
  mlrt_runtime* runtime;
  mlrt_program* program;
  check(mlrt_runtime_new(0, &runtime));
  check(mlrt_program_load(argv[1], NULL, 0, &program));

  const float rows[] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
  const int64_t shape[] = {3, 3};
  mlrt_tensor* xs;
  mlrt_values* inputs;
  check(mlrt_tensor_borrow(MLRT_F32, shape, 2, rows, NULL, NULL, &xs));
  check(mlrt_values_new(&inputs));
  check(mlrt_values_add_tensor(inputs, "xs", xs));

  const char* streamed[] = {"states"};
  mlrt_run_options* options;
  check(mlrt_run_options_new(&options));
  mlrt_run_options_set_timeout_nanos(options, INT64_C(60000000000));
  check(mlrt_run_options_subscribe(options, streamed, 1, on_iteration, NULL));

  mlrt_values* outputs;
  check(mlrt_run(runtime, program, inputs, options, &outputs));
  print("last", mlrt_values_find_tensor(outputs, "last"));

  mlrt_values_free(outputs);
  mlrt_run_options_free(options);
  mlrt_values_free(inputs);
  mlrt_tensor_free(xs);
  mlrt_program_free(program);
  mlrt_runtime_free(runtime);
  return 0;
}
