"""`nms=False`: ending a detector at the boxes that suppression would choose among.

It reads the nodes that `ops/suppression.py` writes, since a bundle holds no other description.
"""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from mx2onnx.errors import UnsupportedError, argument
from mx2onnx.graph.passes import matching
from mx2onnx.graph.passes.editing import Editor, operands, tidy, upstream
from mx2onnx.graph.passes.matching import constant, dims, made_by
from mx2onnx.graph.passes.qdq import after_ranking

_MOVING = ("Concat", "Reshape", "Slice", "Transpose")


def end_before_suppression(model: ir.Model) -> str:
    """The outputs become `ids`, `scores` and `boxes`. Returns what is left for the user to do."""
    graph = model.graph
    found = [node for node in graph.all_nodes() if node.op_type == "NonMaxSuppression"]
    if not found:
        return "The graph has no suppression to leave out."
    suppression = found[0]
    later = after_ranking(graph)
    if len(found) > 1 or suppression.graph is not graph or _has_layers(later):
        raise UnsupportedError(
            f"{argument('nms', False)} needs one suppression at a detector's end, but "
            f"{suppression.name} is within it, as in an R-CNN. Export it whole, or convert a part "
            f"with {argument('cut_at')}."
        )
    editor = Editor(model)
    for node in editor.visit():
        if node is suppression:
            outputs, advice = _candidates(editor, node)
    others = [value for value in graph.outputs if value.producer() not in later]
    graph.outputs[:] = [*outputs.values(), *(v for v in others if v.name not in outputs)]
    for name, value in outputs.items():
        value.name = name
    passes.RemoveUnusedNodesPass()(model)
    tidy(model)
    return advice


def _has_layers(nodes: set[ir.Node]) -> bool:
    return any(node.op_type in ("Conv", "Gemm") for node in nodes)


def _candidates(e: Editor, suppression: ir.Node) -> tuple[dict[str, ir.Value], str]:
    def expect(node: ir.Node | None) -> list[ir.Value]:
        if node is None:
            raise UnsupportedError(
                f"{argument('nms', False)} cannot find the boxes that {suppression.name} chooses "
                "among: it is not from box_nms or MultiBoxDetection. Convert the model with "
                f"{argument('cut_at')}."
            )
        return operands(node)

    def number(value: ir.Value) -> float:
        return float(np.asarray(constant(value)).item())

    extents, competing, _, overlap, _ = operands(suppression)
    sorted_boxes = expect(upstream(extents, "Split"))[0]
    picked, start, *_ = expect(made_by(sorted_boxes, "Slice"))
    rows, order = expect(made_by(picked, "GatherND"))
    ranked, count = expect(upstream(order, "TopK"))
    valid, scores, _ = expect(made_by(ranked, "Where"))

    outputs = {}
    labels = upstream(competing, "Unique")
    if labels is not None:
        column = expect(upstream(expect(upstream(labels.inputs[0], "Where"))[1], "Gather"))[1]
    elif made_by(scores, "ReduceMax"):  # MultiBoxDetection has classes even if it ignores them.
        column = e.constant(0)
    elif background := upstream(valid, "Equal") if made_by(valid, "And") else None:
        column = expect(upstream(background.inputs[0], "Gather"))[1]
    else:
        column = None
    if column is not None:
        outputs["ids"] = e.Slice(rows, [int(number(column))], [int(number(column)) + 1], [2])
    if made_by(scores, "Gather"):
        place = int(number(expect(scores.producer())[1]))
        outputs["scores"] = e.Slice(rows, [place], [place + 1], [2])
    else:
        outputs["scores"] = e.Unsqueeze(scores, [2])
    first = int(number(start))
    if made_by(expect(upstream(extents, "Concat"))[0], "Split"):
        outputs["boxes"] = e.Slice(rows, [first], [first + 4], [2])
    else:
        centre, size = (e.Slice(rows, [at], [at + 2], [2]) for at in (first, first + 2))
        half = e.Mul(size, e.CastLike(np.float32(0.5), size))
        outputs["boxes"] = e.Concat(e.Sub(centre, half), e.Add(centre, half), axis=2)
    for name, value in outputs.items():
        value.type = value.type or rows.type
        value.shape = ir.Shape([*(dims(rows)[:2] or (None, None)), 4 if name == "boxes" else 1])

    test = expect(made_by(valid, "And"))[0] if made_by(valid, "And") else valid
    threshold = number(expect(test.producer())[1])
    _remove_blanking(rows, threshold)
    steps = [f"keep scores above {threshold:.6g}"]
    if made_by(valid, "And") and (unlike := made_by(expect(valid.producer())[1], "Not")):
        steps.append(f"drop the id {number(expect(unlike.inputs[0].producer())[1]):.0f}")  # type: ignore[union-attr]
    limit = expect(count.producer())[1] if made_by(count, "Min") else count
    if constant(limit) is not None:
        steps.append(f"take the best {number(limit):.0f}")
    among = "within each id" if labels else "whatever their ids"
    steps.append(f"suppress overlaps above {number(overlap):.6g} {among}")
    return outputs, f"Boxes are x1, y1, x2, y2. To finish as the bundle does: {', '.join(steps)}."


def _remove_blanking(rows: ir.Value, threshold: float) -> None:
    """GluonCV's SSD blanks the rows that suppression would drop anyway.

    Left in, that makes a score at the threshold jump between runtimes.
    """
    queue, choices = [rows], list[ir.Node]()
    for value in queue:
        if node := made_by(value, *_MOVING):
            queue += [each for each in operands(node) if each not in queue]
        elif node := made_by(value, "Where"):
            choices.append(node)
    for blanking in choices:
        _, scores, blank = operands(blanking)
        test, zeros = _uncast(blanking.inputs[0]), made_by(blank, "Expand")
        above = made_by(test, "Greater")
        if not (above and zeros and above.inputs[0] is scores):
            continue
        if matching.number(zeros.inputs[0]) == 0 < threshold == matching.number(above.inputs[1]):
            for node in choices:
                if _uncast(node.inputs[0]) is test:
                    node.outputs[0].replace_all_uses_with(operands(node)[1])


def _uncast(value: ir.Value | None) -> ir.Value | None:
    return _uncast(cast.inputs[0]) if (cast := made_by(value, "Cast")) else value
