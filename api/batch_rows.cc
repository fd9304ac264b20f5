#include "api/batch_rows.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

bool HasRows(const Port& port) {
  return port.shape && !port.shape->empty() && port.shape->front() < 0;
}

std::vector<int64_t> ShapeWithRows(const v2::Tensor& tensor, int64_t rows) {
  std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  shape[0] = rows;
  return shape;
}

// Input `name` of all the calls, padded to `rows`.
absl::StatusOr<v2::Tensor> Join(absl::Span<Values* const> calls,
                                const std::string& name, int64_t rows) {
  const v2::Tensor& first = *FindTensor(*calls[0], name);
  if (first.shape()[0] == rows) return first;
  const size_t row_bytes = first.num_bytes() / first.shape()[0];
  const std::shared_ptr<char[]> bytes(
      new (std::nothrow) char[rows * row_bytes]);
  if (bytes == nullptr)
    return absl::ResourceExhaustedError("out of memory for a batch");
  char* end = bytes.get();
  for (Values* inputs : calls) {
    const v2::Tensor& part = *FindTensor(*inputs, name);
    end = std::copy_n(static_cast<const char*>(part.data()), part.num_bytes(),
                      end);
  }
  while (end < bytes.get() + rows * row_bytes)
    end = std::copy_n(bytes.get(), row_bytes, end);
  return v2::Tensor::Borrow(first.dtype(), ShapeWithRows(first, rows),
                            bytes.get(), bytes);
}

// The run that loses a race outlasts the answer, and so what the caller lent.
// So calls that share a batch swap their input `name` for a part of `joined`.
absl::Status ShareOut(const v2::Tensor& joined, bool has_rows,
                      const std::string& name,
                      absl::Span<Values* const> calls) {
  const auto owner = std::make_shared<const v2::Tensor>(joined);
  const char* data = static_cast<const char*>(owner->data());
  for (Values* inputs : calls) {
    v2::Tensor& own = std::get<v2::Tensor>(
        std::ranges::find(*inputs, name, &NamedValue::name)->value);
    MLRT_ASSIGN_OR_RETURN(
        own, v2::Tensor::Borrow(own.dtype(), own.shape(), data, owner));
    if (has_rows) data += own.num_bytes();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> Classify(const Program& program,
                                     const Values& inputs, int64_t& rows) {
  MLRT_RETURN_IF_ERROR(program.CheckInputs(inputs));
  std::string key;
  const Port* counted = nullptr;
  for (const Port& port : program.inputs()) {
    const v2::Tensor* tensor = FindTensor(inputs, port.name);
    if (tensor == nullptr) {
      key += "none;";
    } else if (!HasRows(port)) {
      absl::StrAppend(&key, "equal ", absl::StrJoin(tensor->shape(), ","), ";");
      key.append(static_cast<const char*>(tensor->data()), tensor->num_bytes());
    } else if (counted != nullptr && tensor->shape()[0] != rows) {
      return Invalid("input '", port.name, "' has ", tensor->shape()[0],
                     " row(s), but '", counted->name, "' has ", rows,
                     ": batched inputs need as many each");
    } else {
      counted = &port;
      rows = tensor->shape()[0];
      absl::StrAppend(&key, "rows ",
                      absl::StrJoin(tensor->shape().subspan(1), ","), ";");
    }
  }
  if (counted == nullptr) return Invalid("no input has rows to batch");
  return key;
}

absl::StatusOr<Values> JoinInputs(const Program& program,
                                  absl::Span<Values* const> calls,
                                  int64_t rows) {
  const bool is_shared = calls.size() > 1;
  Values inputs;
  for (const Port& port : program.inputs()) {
    const v2::Tensor* first = FindTensor(*calls[0], port.name);
    if (first == nullptr) continue;
    const bool has_rows = HasRows(port);
    MLRT_ASSIGN_OR_RETURN(
        const v2::Tensor joined,
        has_rows ? Join(calls, port.name, rows)
        : is_shared
            ? v2::Tensor::Copy(first->dtype(), first->shape(), first->data())
            : *first);
    if (is_shared)
      MLRT_RETURN_IF_ERROR(ShareOut(joined, has_rows, port.name, calls));
    inputs.push_back({port.name, joined});
  }
  return inputs;
}

absl::StatusOr<Values> TakeRows(const Values& outputs, int64_t rows,
                                int64_t start, int64_t count) {
  Values taken = outputs;
  for (auto& [name, value] : taken) {
    const v2::Tensor* whole = std::get_if<v2::Tensor>(&value);
    if (whole == nullptr) continue;
    if (whole->shape().empty() || whole->shape()[0] != rows) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the program cannot be batched: for ", rows, " row(s), output '",
          name, "' has shape [", absl::StrJoin(whole->shape(), ","), "]"));
    }
    if (count == rows) continue;
    // A copy, so that one caller does not keep the whole batch in memory.
    MLRT_ASSIGN_OR_RETURN(
        value, v2::Tensor::Copy(whole->dtype(), ShapeWithRows(*whole, count),
                                static_cast<const char*>(whole->data()) +
                                    start * (whole->num_bytes() / rows)));
  }
  return taken;
}

}  // namespace mlrt::internal
