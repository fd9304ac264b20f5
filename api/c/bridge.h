// What the C functions share: handles, argument checks and the exception wall.

#ifndef MLRT_API_C_BRIDGE_H_
#define MLRT_API_C_BRIDGE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "api/c/mlrt.h"
#include "api/mlrt.h"
#include "runtime/base/status.h"

// Returns an error that names `pointer` if it is null.
#define MLRT_REQUIRE(pointer) \
  if ((pointer) == nullptr)   \
  return ::mlrt::internal::Invalid("'" #pointer "' is null")

namespace mlrt::c_api {

using internal::Invalid;

// A handle is never defined. It is the address of the C++ object, so a getter
// can hand out a part of one.
template <typename Handle>
struct ObjectOf;

#define MLRT_HANDLE(Handle, ...) \
  template <>                    \
  struct ObjectOf<Handle> : std::type_identity<__VA_ARGS__> {}

MLRT_HANDLE(mlrt_cancellation, Cancellation);
MLRT_HANDLE(mlrt_host_op, HostOp);
MLRT_HANDLE(mlrt_iteration, Iteration);
MLRT_HANDLE(mlrt_op_call, OpCall);
MLRT_HANDLE(mlrt_port, Port);
MLRT_HANDLE(mlrt_program, Program);
MLRT_HANDLE(mlrt_runtime, Runtime);
MLRT_HANDLE(mlrt_session, Session);
MLRT_HANDLE(mlrt_task, std::function<void()>);
MLRT_HANDLE(mlrt_tensor, Tensor);
MLRT_HANDLE(mlrt_values, Values);

template <typename Handle>
using Object = typename ObjectOf<Handle>::type;

template <typename Handle>
Object<Handle>* Open(Handle* handle) {
  return reinterpret_cast<Object<Handle>*>(handle);
}
template <typename Handle>
const Object<Handle>* Open(const Handle* handle) {
  return reinterpret_cast<const Object<Handle>*>(handle);
}
// A null handle stands for a default object.
template <typename Handle>
const Object<Handle>& OpenOrDefault(const Handle* handle) {
  static const Object<Handle>& fallback = *new Object<Handle>();
  return handle == nullptr ? fallback : *Open(handle);
}

template <typename Handle>
const Handle* Lend(const Object<Handle>* object) {
  return reinterpret_cast<const Handle*>(object);
}
template <typename Handle>
const Handle* LendAt(const std::vector<Object<Handle>>& objects, size_t index) {
  return index < objects.size() ? Lend<Handle>(&objects[index]) : nullptr;
}
template <typename Handle>
Handle* Give(Object<Handle>&& object) {
  return reinterpret_cast<Handle*>(new Object<Handle>(std::move(object)));
}

// Gives what `body` returns or throws, as an error or null.
mlrt_error* Guard(absl::FunctionRef<absl::Status()> body) noexcept;

// Puts what `make` returns in a new handle.
template <typename Handle, typename Make>
mlrt_error* Create(Handle** out, const Make& make) noexcept {
  return Guard([&]() -> absl::Status {
    if (out == nullptr) return Invalid("the place for the result is null");
    *out = nullptr;
    absl::StatusOr<Object<Handle>> object = make();
    if (!object.ok()) return object.status();
    *out = Give<Handle>(*std::move(object));
    return absl::OkStatus();
  });
}
template <typename Handle>
mlrt_error* CreateDefault(Handle** out) noexcept {
  return Create(out, [] { return Object<Handle>(); });
}

// Owns a caller's `user` pointer from the first line of a function, so that
// every way out of it releases the pointer.
class UserData {
 public:
  UserData(void* user, mlrt_release_fn release)
      : user_(user), release_(release) {}
  UserData(UserData&& other) noexcept
      : user_(other.user_), release_(std::exchange(other.release_, nullptr)) {}
  ~UserData() {
    if (release_ != nullptr) release_(user_);
  }

  void* get() const { return user_; }
  // Moves the duty to release into what it returns.
  std::shared_ptr<const UserData> Share() {
    return std::make_shared<UserData>(std::move(*this));
  }

 private:
  void* user_;
  mlrt_release_fn release_;
};

// Copies of the objects behind an array of handles.
template <typename Handle>
absl::StatusOr<std::vector<Object<Handle>>> OpenAll(
    const Handle* const* handles, size_t count) {
  std::vector<Object<Handle>> objects;
  for (size_t i = 0; i < count; ++i) {
    if (handles == nullptr || handles[i] == nullptr)
      return Invalid("element ", i, " of the array is null");
    objects.push_back(*Open(handles[i]));
  }
  return objects;
}

absl::StatusOr<mlrt::DType> OpenDType(mlrt_dtype dtype);
absl::StatusOr<absl::Span<const int64_t>> OpenShape(const int64_t* shape,
                                                    int32_t rank);

}  // namespace mlrt::c_api

#endif  // MLRT_API_C_BRIDGE_H_
