#include "runtime/op/native/kernel_thunk.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "runtime/base/clock.h"
#include "runtime/base/status.h"

namespace mlrt::internal::native {
namespace {

// The kernels should be short, as only the loop around them polls. One whose
// values make it long is stopped, and the interpreter then does its work.
class SerialHost final : public KernelHost {
 public:
  absl::Status CheckForStop() override {
    constexpr int64_t kLongestNanos = 50'000;
    const int64_t now = SteadyNow();
    if (!first_check_) first_check_ = now;
    return now - *first_check_ < kLongestNanos ? absl::OkStatus()
                                               : absl::CancelledError();
  }
  absl::Status ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> tile) override {
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) MLRT_RETURN_IF_ERROR(CheckForStop());
      tile(i);
    }
    return absl::OkStatus();
  }

 private:
  std::optional<int64_t> first_check_;
};

}  // namespace

KernelThunk::KernelThunk(const RuleContext& rules, const Attributes& attributes,
                         const Body* body, const PackedOperands& packed)
    : op_(rules.op()),
      attributes_(attributes),
      body_(body),
      packed_(packed),
      num_operands_(rules.num_operands()) {
  for (int i = 0; i < num_operands_; ++i) {
    ports_.push_back(
        {rules.type(i), rules.constant(i), rules.constant(i) != nullptr});
  }
  for (int i = 0; i < rules.num_results(); ++i)
    ports_.push_back({rules.result(i)});
  for (const OperandInfo& port : ports_)
    bytes_.push_back(port.type.shape.num_elements() * SizeOf(port.type.dtype));
}

KernelThunk::~KernelThunk() {
  for (const Spare& spare : spares_) delete spare.binding.load();
}

absl::StatusOr<std::unique_ptr<KernelThunk::Binding>> KernelThunk::Bind()
    const {
  std::vector<OperandInfo> operands(ports_.begin(),
                                    ports_.begin() + num_operands_);
  // `prepare` counts on a value for each operand.
  std::vector<Value> stand_ins(num_operands_);
  for (int i = 0; i < num_operands_; ++i) {
    if (operands[i].is_constant) continue;
    const Type& type = operands[i].type;
    MLRT_ASSIGN_OR_RETURN(stand_ins[i],
                          Value::Allocate(type.dtype, type.shape, nullptr));
    std::fill_n(stand_ins[i].mutable_data<char>(), bytes_[i], 0);
    operands[i].value = &stand_ins[i];
  }
  std::vector<Type> results;
  for (size_t i = num_operands_; i < ports_.size(); ++i)
    results.push_back(ports_[i].type);
  auto binding = std::make_unique<Binding>();
  PrepareContext context(
      RuleContext(op_, attributes_, operands, absl::MakeSpan(results), body_),
      packed_, binding->kernel);
  MLRT_RETURN_IF_ERROR(op_.prepare(context));
  binding->fills_results = context.fills_results();
  binding->nanos = context.cost();
  if (context.read_varying_value())
    return absl::FailedPreconditionError("its kernel depends on values");
  return binding;
}

KernelThunk::Spare& KernelThunk::SpareOfThisThread() {
  static std::atomic<size_t> num_threads = 0;
  thread_local const size_t number = num_threads++;
  return spares_[number % spares_.size()];
}

absl::StatusOr<double> KernelThunk::Prepare() {
  MLRT_ASSIGN_OR_RETURN(std::unique_ptr<Binding> binding, Bind());
  const double nanos = binding->nanos;
  delete SpareOfThisThread().binding.exchange(binding.release());
  return nanos;
}

bool KernelThunk::Call(KernelThunk* thunk, void* const* data) {
  // No exception could unwind through the native code above this.
  try {
    Spare& spare = thunk->SpareOfThisThread();
    std::unique_ptr<Binding> binding(spare.binding.exchange(nullptr));
    if (binding == nullptr) binding = thunk->Bind().value_or(nullptr);
    if (binding == nullptr) return false;
    const bool ok = thunk->Run(*binding, data);
    delete spare.binding.exchange(binding.release());
    return ok;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

bool KernelThunk::Run(const Binding& binding, void* const* data) const {
  static constexpr uint32_t kIndices[kMostPorts] = {0, 1, 2, 3, 4, 5, 6, 7};
  const int num_ports = static_cast<int>(ports_.size());
  const int num_lent = binding.fills_results ? num_ports : num_operands_;
  // These own nothing, and outlive every Value that refers to them.
  union Header {
    Header() {}  // NOLINT(modernize-use-equals-default): it stays untouched.
    internal::Tensor tensor;
  } headers[kMostPorts];
  Value values[kMostPorts];
  for (int i = 0; i < num_lent; ++i) {
    const Type& type = ports_[i].type;
    if (ports_[i].is_constant) {
      values[i].Borrow(*ports_[i].value);
    } else if (type.shape.is_scalar()) {
      values[i] = Value::Zero(type.dtype);
      std::memcpy(values[i].mutable_data(), data[i], bytes_[i]);
    } else {
      auto* tensor = new (&headers[i].tensor) internal::Tensor(nullptr);
      tensor->data = data[i];
      tensor->shape = type.shape;
      values[i] = Value::Adopt(Value::Kind::kTensor, tensor, type.dtype);
    }
  }
  const absl::Cleanup take_back = [&] {
    for (int i = 0; i < num_lent; ++i) values[i].Forget();
  };
  SerialHost host;
  KernelCall call(values, &host, nullptr);
  call.Select(kIndices, kIndices + num_operands_, /*movable=*/0);
  if (!binding.kernel(call)) return false;
  for (int i = num_operands_; i < num_ports; ++i) {
    const Shape& shape = ports_[i].type.shape;
    if (i < num_lent && !shape.is_scalar()) continue;
    if (!values[i].is_tensor() || values[i].shape() != shape) return false;
    std::memcpy(data[i], values[i].data(), bytes_[i]);
  }
  return true;
}

}  // namespace mlrt::internal::native
