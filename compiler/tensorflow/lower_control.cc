// Calls, functional loops and branches, and the ops that pass their inputs on.

#include <string>
#include <vector>

#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/node.h"
#include "compiler/tensorflow/tensorflow.pb.h"

namespace mlrt::internal::tensorflow {
namespace {

void LowerNothing(Node& /*node*/) {}

void LowerFirstInput(Node& node) { node.ReturnItems({node.item(0)}); }

// Only one with a single input is left to be lowered.
void LowerMerge(Node& node) {
  node.ReturnItems(
      {node.item(0), Item::Tensor(node.Constant(Value::Of(int32_t{0})))});
}

void LowerIdentity(Node& node) {
  node.ReturnItems({node.importer().Alias(node.item(0))});
}

void LowerIdentityN(Node& node) {
  Items items;
  for (int i = 0; i < node.num_inputs(); ++i)
    items.push_back(node.importer().Alias(node.item(i)));
  node.ReturnItems(items);
}

void LowerSnapshot(Node& node) {
  node.ReturnItems({node.importer().Dereference(node.item(0))});
}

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

// The other inputs are the message. Strings that a run would compute are "?".
void LowerAssert(Node& node) {
  constexpr size_t kLongestMessage = 4096;
  Flow& flow = node.importer().flow();
  Item condition = Selector(node);
  if (condition.kind == Item::Kind::kTensor)
    condition.value = WithRank(condition.value, 0);
  Exprs operands = {flow.resources()[GraphImporter::kAssertions].value,
                    flow.Predicate(condition)};
  std::string message = "assertion failed:";
  Ints places;
  for (const Item& shown : node.items(1)) {
    if (message.size() >= kLongestMessage) break;
    message += " [";
    if (shown.kind == Item::Kind::kTensor) {
      places.push_back(std::ssize(message));
      operands.push_back(IsHalf(shown.value.dtype())
                             ? Cast(shown.value, DType::kF32)
                             : shown.value);
    } else if (shown.constant == nullptr) {
      message += "?";
    } else {
      for (std::string_view text : shown.constant->string_val()) {
        if (message.size() >= kLongestMessage) break;
        absl::StrAppend(&message, message.ends_with('[') ? "" : " ",
                        text.substr(0, kLongestMessage));
      }
    }
    message += "]";
  }
  const int64_t elements = node.Int("summarize", 3);
  flow.resources()[GraphImporter::kAssertions].value =
      MultiOp("require", 1, operands,
              {{"message", message},
               {"places", places},
               {"elements", elements < 0 ? kMaxElements : elements}})[0];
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
    {"Snapshot", LowerSnapshot},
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
    {"Merge", LowerMerge, "", kMergeOutputs},
    {"NextIteration", LowerFirstInput},
    {"RefEnter", LowerFirstInput},
    {"RefExit", LowerFirstInput},
    {"RefIdentity", LowerFirstInput},
    {"RefMerge", LowerMerge, "", kMergeOutputs},
    {"RefNextIteration", LowerFirstInput},
    {"RefSwitch", LowerFirstInput, "", kSwitchOutputs},
    {"Switch", LowerFirstInput, "", kSwitchOutputs},
    {"_SwitchN", LowerFirstInput},
};

}  // namespace

Lowerings ControlLowerings() { return kLowerings; }

}  // namespace mlrt::internal::tensorflow
