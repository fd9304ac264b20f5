// If, Loop, Scan and SequenceMap.

#include <vector>

#include "compiler/compose/checks.h"
#include "compiler/onnx/loops.h"
#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {
namespace {

Exprs Joined(Exprs front, const Exprs& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// Parts a body's outputs, from `first` on, into carried and collected values.
LoopResults Part(const Exprs& outputs, size_t first, size_t num_carried) {
  const auto carried = outputs.begin() + first;
  return {.carried = Exprs(carried, carried + num_carried),
          .collected = Exprs(carried + num_carried, outputs.end())};
}

// Whether the body has an output for each of the node's, after `extra` others.
bool CheckOutputs(Node& node, const Subgraph& body, int num_carried,
                  int extra) {
  const int least = extra + std::max(num_carried, node.num_outputs());
  if (body.num_outputs() >= least) return true;
  node.Fail(absl::StrCat("its graph has ", body.num_outputs(),
                         " output(s), but must have ", least));
  return false;
}

void LowerIf(Node& node) {
  const auto branch = [&](std::string_view name) {
    const Subgraph graph = node.Graph(name);
    CheckOutputs(node, graph, 0, 0);
    return IdsOf(graph.Inline({}));
  };
  node.Return(ExprsOf(
      node.builder(),
      node.builder().If(
          ToScalar(node.input(0)).id(), [&] { return branch("then_branch"); },
          [&] { return branch("else_branch"); })));
}

// Some exporters write bodies for an iteration number and a condition of shape
// [1], and declare them so.
Expr AsDeclared(Expr scalar, const Shape& declared) {
  return declared.rank() == 1 ? Reshape(scalar, Ints{1}) : scalar;
}

Expr AsOptional(Expr x) {
  return x.type().is_optional ? x : Op("optional_of", {x});
}

void LowerLoop(Node& node) {
  const Subgraph body = node.Graph("body");
  LoopHeader header = {.carried = node.inputs(2)};
  if (const Expr count = node.optional_input(0)) header.count = ToScalar(count);
  if (const Expr go = node.optional_input(1)) header.condition = ToScalar(go);
  const int num_carried = static_cast<int>(header.carried.size());
  if (!CheckOutputs(node, body, num_carried, 1)) return;
  for (int i = 0; i < num_carried; ++i) {
    if (body.input_is_optional(2 + i)) {
      header.carried[i] = AsOptional(header.carried[i]);
    }
  }

  // A body may take an optional and always give a value. The loop then does
  // too.
  std::vector<bool> is_wrapped(num_carried);
  LoopResults loop =
      EmitLoop(node, header, [&](Expr iteration, const Exprs& carried) {
        const Expr yes =
            AsDeclared(node.Constant(Value::Of(true)), body.input_shape(1));
        const Exprs outputs = body.Inline(
            Joined({AsDeclared(iteration, body.input_shape(0)), yes}, carried));
        LoopResults step = Part(outputs, 1, num_carried);
        if (outputs[0].id() != yes.id()) step.condition = ToScalar(outputs[0]);
        for (int i = 0; i < num_carried; ++i) {
          is_wrapped[i] = carried[i].type().is_optional &&
                          !step.carried[i].type().is_optional;
          if (is_wrapped[i]) step.carried[i] = AsOptional(step.carried[i]);
        }
        return step;
      });

  Exprs outputs = loop.carried;
  for (int i = 0; i < num_carried; ++i) {
    if (is_wrapped[i]) outputs[i] = Op("optional_get", {outputs[i]});
  }
  for (const Expr& list : loop.collected) {
    outputs.push_back(
        node.StackCollected(list, body.output_shape(1 + outputs.size())));
  }
  node.Return(outputs);
}

// An attribute with an entry for each of `count` tensors, by default 0.
Ints PerTensor(Node& node, std::string_view name, size_t count) {
  Ints values = node.IntList(name);
  if (!values.empty() && values.size() != count) {
    node.Fail(
        absl::StrCat("attribute '", name, "' must have ", count, " entries"));
  }
  values.resize(count);
  return values;
}

Expr ReverseIf(int64_t direction, Expr x) {
  return direction == 0 ? x : Op("reverse", {x, Ints{0}});
}

// Scans along axis 0, and gives the last states and then the stacked outputs.
Exprs ScanRows(Node& node, const Subgraph& body, const Exprs& states,
               const Exprs& sequences) {
  const LoopResults loop = EmitScan(
      node, states, sequences, [&](const Exprs& carried, const Exprs& rows) {
        return Part(body.Inline(Joined(carried, rows)), 0, carried.size());
      });
  Exprs outputs = loop.carried;
  for (const Expr& list : loop.collected) {
    outputs.push_back(
        node.StackCollected(list, body.output_shape(outputs.size())));
  }
  return outputs;
}

// In opset 8 every tensor has a batch axis in front, and each sample has a
// length, up to which it is scanned and beyond which its outputs are zero.
void LowerBatchedScan(Node& node, const Subgraph& body, Exprs inputs,
                      int num_states) {
  const int num_inputs = static_cast<int>(inputs.size());
  const Ints directions =
      PerTensor(node, "directions", num_inputs - num_states);
  const Expr lengths = node.optional_input(0);
  const Expr longest = Dim(inputs[num_states], 1);
  for (int i = num_states + 1; i < num_inputs; ++i) {
    inputs[i] = Require(inputs[i], SameSize(Dim(inputs[i], 1), longest),
                        "the scanned inputs differ in length");
  }
  if (lengths)
    inputs.push_back(WithinRange(lengths, 0, longest, "sequence_lens"));
  const LoopResults batch =
      EmitScan(node, {}, inputs, [&](const Exprs&, const Exprs& sample) {
        Exprs sequences;
        for (int i = num_states; i < num_inputs; ++i) {
          const Expr used =
              lengths ? Slice(sample[i], 0, 0, sample.back()) : sample[i];
          sequences.push_back(ReverseIf(directions[i - num_states], used));
        }
        Exprs outputs = ScanRows(
            node, body, Exprs(sample.begin(), sample.begin() + num_states),
            sequences);
        for (size_t i = num_states; lengths && i < outputs.size(); ++i) {
          const Expr rest = longest - Dim(sequences[0], 0);
          outputs[i] = Op("pad", {outputs[i], Vector({0, rest}),
                                  ZeroLike(outputs[i]), Ints{0}});
        }
        return LoopResults{.collected = outputs};
      });
  Exprs outputs;
  for (const Expr& list : batch.collected) {
    outputs.push_back(node.StackCollected(list, Shape::Unranked()));
  }
  node.Return(outputs);
}

void LowerScan(Node& node) {
  const Subgraph body = node.Graph("body");
  const bool is_batched = node.opset() == 8;
  const Exprs inputs = node.inputs(is_batched ? 1 : 0);
  const int64_t num_scanned = node.Int("num_scan_inputs");
  if (num_scanned < 1 || num_scanned > std::ssize(inputs)) {
    return node.Fail("num_scan_inputs is out of range");
  }
  const int num_states = static_cast<int>(inputs.size() - num_scanned);
  if (!CheckOutputs(node, body, num_states, 0)) return;
  if (is_batched) return LowerBatchedScan(node, body, inputs, num_states);

  const Ints axes = PerTensor(node, "scan_input_axes", num_scanned);
  const Ints directions = PerTensor(node, "scan_input_directions", num_scanned);
  Exprs sequences;
  for (int i = 0; i < num_scanned; ++i) {
    sequences.push_back(
        ReverseIf(directions[i], MoveAxis(inputs[num_states + i], axes[i], 0)));
  }
  Exprs outputs =
      ScanRows(node, body, Exprs(inputs.begin(), inputs.begin() + num_states),
               sequences);
  const size_t num_stacked = outputs.size() - num_states;
  const Ints out_axes = PerTensor(node, "scan_output_axes", num_stacked);
  const Ints out_directions =
      PerTensor(node, "scan_output_directions", num_stacked);
  for (size_t i = 0; i < num_stacked; ++i) {
    Expr& stacked = outputs[num_states + i];
    stacked = MoveAxis(ReverseIf(out_directions[i], stacked), 0, out_axes[i]);
  }
  node.Return(outputs);
}

void LowerSequenceMap(Node& node) {
  const Subgraph body = node.Graph("body");
  if (!CheckOutputs(node, body, 0, 0)) return;
  const Exprs inputs = node.inputs();
  const Expr length = Op("list_size", {inputs[0]});
  LoopHeader header = {.count = length, .count_is_exact = true};
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!inputs[i].type().is_list()) continue;
    header.count =
        Require(header.count, SameSize(length, Op("list_size", {inputs[i]})),
                "the sequences differ in length");
  }
  const LoopResults loop =
      EmitLoop(node, header, [&](Expr iteration, const Exprs&) {
        Exprs arguments;
        for (const Expr& input : inputs) {
          arguments.push_back(input.type().is_list()
                                  ? Op("list_get", {input, iteration})
                                  : input);
        }
        return LoopResults{.collected = body.Inline(arguments)};
      });
  node.Return(loop.collected);
}

constexpr Lowering kLowerings[] = {
    {"If", 1, LowerIf, "then_branch else_branch"},
    {"Loop", 1, LowerLoop, "body"},
    {"Scan", 8, LowerScan,
     "body num_scan_inputs directions scan_input_axes scan_input_directions "
     "scan_output_axes scan_output_directions"},
    {"SequenceMap", 17, LowerSequenceMap, "body"},
};

}  // namespace

absl::Span<const Lowering> ControlLowerings() { return kLowerings; }

}  // namespace mlrt::internal::onnx
