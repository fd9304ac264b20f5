// A host with an op of its own. Each iteration of an async_while asks a slow
// store for a value, and the waits overlap although the runtime has one thread.
//
//   ./bazelw run //examples:host

#include <chrono>
#include <cstdint>
#include <iostream>
#include <stop_token>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "mlrt/compiler.h"
#include "mlrt/mlrt.h"

namespace {

constexpr std::string_view kProgram = R"(
  func @main(%n: i64) -> (values: i64[?]) {
    %go = less 0, %n
    %empty = list_new {dtype = i64}
    %count, %found = async_while @step(%go, 0, %empty, %n) {invariant_size = 1}
    %all = await %found
    %values = list_stack %all {empty_shape = []}
    return %values
  }

  func @step(%more: promise<bool>, %key_in: future<i64>, %key_out: promise<i64>,
             %list_in: future<list<i64>>, %list_out: promise<list<i64>>, %n: i64) {
    %key = await %key_in
    %next = add %key, 1
    set %key_out, %next
    %go = less %next, %n
    set %more, %go

    %value = lookup %key

    %list = await %list_in
    %longer = list_push %list, %value
    set %list_out, %longer
  })";

// Stands for a remote store. Each round trip takes 10 ms, and answers all the
// keys that have come by then with their squares.
class Store {
 public:
  void Fetch(mlrt::OpCall call) {
    absl::MutexLock lock(mutex_);
    waiting_.push_back(std::move(call));
  }

 private:
  void Serve(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      absl::MutexLock lock(mutex_);
      for (const mlrt::OpCall& call : std::exchange(waiting_, {})) {
        const int64_t key = call.inputs()[0].values<int64_t>()[0];
        call.Complete(std::vector{mlrt::Tensor::Scalar(key * key)});
      }
    }
  }

  absl::Mutex mutex_;
  std::vector<mlrt::OpCall> waiting_;
  std::jthread thread_{[this](const std::stop_token& stop) { Serve(stop); }};
};

absl::Status Run() {
  Store store;
  const mlrt::TensorType scalar = {mlrt::DType::kI64, std::vector<int64_t>()};
  const mlrt::HostOp lookup = {
      .name = "lookup",
      .inputs = {scalar},
      .outputs = {scalar},
      .start = [&](mlrt::OpCall call) { store.Fetch(std::move(call)); },
  };
  const absl::StatusOr<mlrt::Program> program =
      mlrt::Assemble(kProgram, "host.cc", {.host_ops = {lookup}});
  if (!program.ok()) return program.status();

  // Each value is shown as soon as it and all before it have come.
  const auto show = [](const mlrt::Iteration& iteration) {
    std::cout
        << mlrt::FindTensor(iteration.outputs(), "values")->values<int64_t>()[0]
        << "\n";
  };
  return mlrt::Runtime({.threads = 1})
      .Run(*program, {{"n", mlrt::Tensor::Scalar<int64_t>(20)}},
           {.timeout = absl::Seconds(30),
            .subscription = mlrt::Subscription{.on_iteration = show}})
      .status();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
