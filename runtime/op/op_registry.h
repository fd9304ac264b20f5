#ifndef MLRT_RUNTIME_OP_OP_REGISTRY_H_
#define MLRT_RUNTIME_OP_OP_REGISTRY_H_

#include <map>
#include <string_view>

#include "runtime/op/op_def.h"

namespace mlrt::internal {

// The ops that a program may name. It must outlive the programs loaded with it.
class OpRegistry {
 public:
  OpRegistry() = default;
  OpRegistry(const OpRegistry&) = delete;
  OpRegistry& operator=(const OpRegistry&) = delete;

  // The name must be new.
  void Add(OpDef op);
  const OpDef* Find(std::string_view name) const;
  // `name` is as the host gave it, without kHostPrefix.
  const OpDef* FindHostOp(std::string_view name) const;
  const std::map<std::string_view, OpDef>& ops() const { return ops_; }

 private:
  std::map<std::string_view, OpDef> ops_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_OP_OP_REGISTRY_H_
