#ifndef MLRT_API_HOST_OP_SET_H_
#define MLRT_API_HOST_OP_SET_H_

#include <memory>

#include "absl/status/statusor.h"
#include "api/host_op.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {

// The built-in ops and a host's. The programs that use them must not outlive
// the result.
absl::StatusOr<std::shared_ptr<const OpRegistry>> RegistryWith(
    const HostOps& ops);

// Notes on each call of a host's op without effects that the passes may count
// on that. The program is then refused if it is loaded with one that has them.
void MarkPureHostCalls(Module& module);

}  // namespace mlrt::internal

#endif  // MLRT_API_HOST_OP_SET_H_
