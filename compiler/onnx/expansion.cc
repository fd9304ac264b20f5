#include "compiler/onnx/expansion.h"

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/importing/limits.h"
#include "compiler/onnx/scope.h"
#include "runtime/base/status.h"

namespace mlrt::internal::onnx {
namespace {

using google::protobuf::RepeatedPtrField;

// What an item of a list costs besides its text. Even an empty one takes time.
constexpr int64_t kItemBytes = 16;

int64_t BytesOf(const std::string& text) { return std::ssize(text); }
int64_t BytesOf(const OpsetProto& opset) { return BytesOf(opset.domain()); }
int64_t BytesOf(const TensorProto& tensor) { return BytesOf(tensor.name()); }
int64_t BytesOf(const ValueInfoProto& value) { return BytesOf(value.name()); }
int64_t BytesOf(const AttributeProto& attribute) {
  return BytesOf(attribute.name()) + BytesOf(attribute.ref_attr_name());
}

template <typename Item>
int64_t BytesOf(const RepeatedPtrField<Item>& items) {
  int64_t bytes = 0;
  for (const Item& item : items) bytes += kItemBytes + BytesOf(item);
  return bytes;
}

int64_t BytesOf(const NodeProto& node,
                const std::vector<BoundAttribute>& attributes) {
  int64_t bytes = BytesOf(node.name()) + BytesOf(node.op_type()) +
                  BytesOf(node.domain()) + BytesOf(node.overload()) +
                  BytesOf(node.input()) + BytesOf(node.output()) +
                  BytesOf(node.attribute());
  for (const BoundAttribute& attribute : attributes) {
    const AttributeProto& value = *attribute.value;
    bytes += BytesOf(value.s()) + BytesOf(value.strings()) +
             kItemBytes * value.floats_size() + kItemBytes * value.ints_size();
  }
  return bytes;
}

class Expansion {
 public:
  explicit Expansion(const ModelProto& model) : library_(model) {}

  absl::Status VisitGraph(const GraphProto& graph, const Scope& outer,
                          int depth) {
    if (depth > kMaxRegionDepth) {
      return Invalid("loops and branches nest deeper than the limit of ",
                     kMaxRegionDepth);
    }
    MLRT_RETURN_IF_ERROR(
        Count({.bytes = BytesOf(graph.initializer()) + BytesOf(graph.input()) +
                        BytesOf(graph.output())}));
    return VisitNodes(graph.node(), {.parent = &outer}, depth);
  }

 private:
  // What stands outside all calls is no larger than the file.
  absl::Status Count(const InlinedSize& size) {
    return calls_.empty() ? absl::OkStatus() : total_.Add(size);
  }

  absl::Status VisitNodes(const RepeatedPtrField<NodeProto>& nodes,
                          const Scope& scope, int depth) {
    for (const NodeProto& node : nodes) {
      const std::vector<BoundAttribute> attributes = scope.AttributesOf(node);
      MLRT_RETURN_IF_ERROR(Count({1, BytesOf(node, attributes)}));
      const FunctionProto* function = library_.Find(node);
      if (function != nullptr && FindLowering(QualifiedOp(node)) == nullptr) {
        MLRT_RETURN_IF_ERROR(VisitCall(*function, attributes, depth));
        continue;
      }
      for (const BoundAttribute& attribute : attributes) {
        if (!attribute.value->has_g()) continue;
        MLRT_RETURN_IF_ERROR(
            VisitGraph(attribute.value->g(), *attribute.scope, depth + 1));
      }
    }
    return absl::OkStatus();
  }

  absl::Status VisitCall(const FunctionProto& function,
                         const std::vector<BoundAttribute>& attributes,
                         int depth) {
    if (std::ranges::count(calls_, &function) > 0)
      return Invalid("function '", function.name(), "' calls itself");
    if (calls_.size() == kMaxInlineDepth)
      return Invalid("calls nest deeper than the limit of ", kMaxInlineDepth);
    calls_.push_back(&function);
    MLRT_RETURN_IF_ERROR(
        Count({.bytes = BytesOf(function.input()) + BytesOf(function.output()) +
                        BytesOf(function.opset_import()) +
                        BytesOf(function.default_attribute())}));
    Scope scope;
    scope.BindCall(function, attributes);
    MLRT_RETURN_IF_ERROR(VisitNodes(function.node(), scope, depth));
    calls_.pop_back();
    return absl::OkStatus();
  }

  const FunctionLibrary library_;
  std::vector<const FunctionProto*> calls_;
  InlinedSize total_;
};

}  // namespace

absl::Status CheckExpansion(const ModelProto& model) {
  return Expansion(model).VisitGraph(model.graph(), Scope(), 0);
}

}  // namespace mlrt::internal::onnx
