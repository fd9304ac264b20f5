#include "compiler/onnx/scope.h"

namespace mlrt::internal::onnx {

void Scope::BindCall(const FunctionProto& function,
                     const std::vector<BoundAttribute>& given) {
  for (const BoundAttribute& attribute : given)
    call_attributes.emplace(attribute.name, attribute);
  for (const AttributeProto& fallback : function.default_attribute()) {
    call_attributes.emplace(fallback.name(),
                            BoundAttribute{fallback.name(), &fallback, this});
  }
}

std::vector<BoundAttribute> Scope::AttributesOf(const NodeProto& node) const {
  const Scope* outermost = this;
  while (outermost->parent != nullptr) outermost = outermost->parent;
  std::vector<BoundAttribute> bound;
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      bound.push_back({attribute.name(), &attribute, this});
      continue;
    }
    const auto given =
        outermost->call_attributes.find(attribute.ref_attr_name());
    if (given == outermost->call_attributes.end()) continue;
    bound.push_back(
        {attribute.name(), given->second.value, given->second.scope});
  }
  return bound;
}

}  // namespace mlrt::internal::onnx
