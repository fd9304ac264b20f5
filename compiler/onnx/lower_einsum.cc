#include "compiler/compose/einsum.h"
#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {
namespace {

void LowerEinsum(Node& node) {
  node.Return(
      Einsum(node.String("equation"), node.inputs(), /*sums_broadcast=*/true));
}

constexpr Lowering kLowerings[] = {{"Einsum", 12, LowerEinsum, "equation"}};

}  // namespace

absl::Span<const Lowering> EinsumLowerings() { return kLowerings; }

}  // namespace mlrt::internal::onnx
