// What the nodes of one graph or function can see.

#ifndef MLRT_COMPILER_ONNX_SCOPE_H_
#define MLRT_COMPILER_ONNX_SCOPE_H_

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/compose/expr.h"
#include "compiler/onnx/catalog.h"
#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {

struct Scope {
  // Makes this the scope of a call of `function` with these attributes.
  void BindCall(const FunctionProto& function,
                const std::vector<BoundAttribute>& given);
  // The attributes of a node in this scope.
  std::vector<BoundAttribute> AttributesOf(const NodeProto& node) const;

  const Scope* parent = nullptr;  // A function's body has none.
  absl::flat_hash_map<std::string_view, Expr> values;
  Opsets opsets;
  // Of a function's body: the attributes of its call, and else its defaults.
  absl::flat_hash_map<std::string_view, BoundAttribute> call_attributes;
};

}  // namespace mlrt::internal::onnx

#endif  // MLRT_COMPILER_ONNX_SCOPE_H_
