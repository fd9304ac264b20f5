// Calls, functional loops and branches, and the ops that pass their inputs on.

#include <string>
#include <vector>

#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/node.h"

namespace mlrt::internal::tensorflow {
namespace {

void LowerNothing(Node& /*node*/) {}

void LowerFirstInput(Node& node) { node.ReturnItems({node.item(0)}); }

void LowerIdentity(Node& node) {
  node.ReturnItems({node.importer().Dereference(node.item(0))});
}

void LowerIdentityN(Node& node) { node.ReturnItems(node.items()); }

void LowerPlaceholder(Node& node) {
  node.ReturnItems({node.importer().Refused(
      "a placeholder that the signature does not feed")});
}

void LowerCall(Node& node) {
  node.ReturnItems(node.importer().Call(node.Function("f"), node.items()));
}

void LowerWhile(Node& node) {
  GraphImporter& importer = node.importer();
  node.ReturnItems(importer.flow().Loop(
      {importer.path(), node.name(), node.Int("parallel_iterations", 10)},
      node.items(),
      [&](const Items& carried) {
        const Items results = importer.Call(node.Function("cond"), carried);
        if (results.size() == 1) return results[0];
        node.Fail("its condition must give one value");
        return Item::Tensor(importer.Placeholder());
      },
      [&](const Items& carried) {
        return importer.Call(node.Function("body"), carried);
      }));
}

void CallOneOf(Node& node, Expr selector,
               const std::vector<std::string>& functions) {
  if (functions.empty()) return node.Fail("it has no branches");
  const Items arguments = node.items(1);
  node.ReturnItems(node.importer().flow().Choose(
      selector, static_cast<int>(functions.size()), [&](int branch) {
        return node.importer().Call(functions[branch], arguments);
      }));
}

Item Selector(Node& node) { return node.importer().Dereference(node.item(0)); }

void LowerIf(Node& node) {
  CallOneOf(node, node.importer().flow().Predicate(Selector(node)),
            {node.Function("else_branch"), node.Function("then_branch")});
}

void LowerCase(Node& node) {
  CallOneOf(node, node.importer().flow().Index(Selector(node)),
            node.Functions("branches"));
}

void LowerToBool(Node& node) {
  node.Return(node.importer().flow().Predicate(Selector(node)));
}

// The other inputs are the message, which is mostly strings.
void LowerAssert(Node& node) {
  const Expr condition = node.importer().flow().Predicate(Selector(node));
  Expr& all_held =
      node.importer().flow().resources()[GraphImporter::kAssertions].value;
  all_held = Require(all_held, condition, "the assertion failed");
}

constexpr std::string_view kSwitchOutputs = "output_false output_true";
constexpr std::string_view kMergeOutputs = "output value_index";

constexpr Lowering kLowerings[] = {
    {"Assert", LowerAssert},
    {"Case", LowerCase, "branches"},
    {"ControlTrigger", LowerNothing},
    {"DisableCopyOnRead", LowerNothing},
    {"Identity", LowerIdentity},
    {"IdentityN", LowerIdentityN},
    {"If", LowerIf, "then_branch else_branch"},
    {"NoOp", LowerNothing},
    {"PartitionedCall", LowerCall, "f"},
    {"Placeholder", LowerPlaceholder},
    {"PlaceholderWithDefault", LowerIdentity},
    {"PreventGradient", LowerIdentity},
    {"Print", LowerIdentity},
    {"PrintV2", LowerNothing},
    {"Snapshot", LowerIdentity},
    {"StatefulPartitionedCall", LowerCall, "f"},
    {"StatelessCase", LowerCase, "branches"},
    {"StatelessIf", LowerIf, "then_branch else_branch"},
    {"StatelessWhile", LowerWhile, "cond body cond"},
    {"StopGradient", LowerIdentity},
    {"ToBool", LowerToBool},
    {"While", LowerWhile, "cond body cond"},
    // The schedule makes loops and branches of these.
    {"Enter", LowerFirstInput},
    {"Exit", LowerFirstInput},
    {"LoopCond", LowerFirstInput},
    {"Merge", LowerFirstInput, "", kMergeOutputs},
    {"NextIteration", LowerFirstInput},
    {"RefEnter", LowerFirstInput},
    {"RefExit", LowerFirstInput},
    {"RefIdentity", LowerFirstInput},
    {"RefMerge", LowerFirstInput, "", kMergeOutputs},
    {"RefNextIteration", LowerFirstInput},
    {"RefSwitch", LowerFirstInput, "", kSwitchOutputs},
    {"Switch", LowerFirstInput, "", kSwitchOutputs},
    {"_SwitchN", LowerFirstInput},
};

}  // namespace

Lowerings ControlLowerings() { return kLowerings; }

}  // namespace mlrt::internal::tensorflow
