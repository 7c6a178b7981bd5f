import numpy as np
import pytest

from neutronkit.errors import InternalError
from neutronkit.graph import Builder, Quant, Skip, Tensor, rewrite, rewrites
from neutronkit.tflite import Session, write_model


@rewrites("NEG")
def cancel_negations(editor, op):
    inner = editor.made_by(op.inputs[0], "NEG")
    return inner.inputs[0] if inner else Skip("one negation")


@rewrites("SQUARE")
def square_as_product(editor, op):
    return editor.op("MUL", [op.inputs[0], op.inputs[0]])


def chain(*kinds):
    b = Builder()
    x = b.input("x", (2, 3))
    for kind in kinds:
        x = b.op(kind, [x])
    x.name = "y"
    return b.finish(x)


def kinds_of(graph):
    return [op.kind for op in graph.ops]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["NEG", "NEG", "ABS"], ["ABS"]),
        (["ABS", "NEG", "NEG"], ["ABS"]),
        (["NEG", "NEG"], ["RESHAPE"]),  # an output needs an operator to write it
        (["SQUARE", "NEG", "NEG", "NEG"], ["MUL", "NEG"]),
    ],
)
def test_rewriting_keeps_results_and_names(before, after):
    graph = chain(*before)
    x = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
    (expected,) = Session(write_model(graph)).run([x])

    rewrite(graph, [cancel_negations, square_as_product])

    session = Session(write_model(graph))
    assert kinds_of(graph) == after
    assert [t.name for t in session.inputs + session.outputs] == ["x", "y"]
    np.testing.assert_array_equal(session.run([x])[0], expected)


def test_two_outputs_with_one_value_stay_two_tensors():
    graph = chain("ABS", "NEG", "NEG")
    graph.outputs.append(graph.ops[0].output)
    rewrite(graph, [cancel_negations])
    assert kinds_of(graph) == ["ABS", "RESHAPE"]
    assert [tensor.name for tensor in graph.outputs] == ["y", "abs"]


def test_a_new_result_takes_over_the_quantization():
    graph = chain("SQUARE", "ABS")
    graph.ops[0].output.quant = Quant.of(0.5, 3)
    rewrite(graph, [square_as_product])
    assert graph.ops[0].output.quant == Quant.of(0.5, 3)


def test_what_a_declining_rule_built_is_dropped():
    @rewrites()
    def hesitate(editor, op):
        editor.op("EXP", op.inputs)
        return Skip("changed its mind")

    graph = chain("ABS")
    assert not rewrite(graph, [hesitate])
    assert kinds_of(graph) == ["ABS"]


def test_a_deep_chain_needs_no_recursion():
    graph = chain("ABS", *["NEG"] * 5000)
    assert rewrite(graph, [cancel_negations]) == {"cancel_negations": 2500}
    assert kinds_of(graph) == ["ABS"]


def test_operators_on_state_survive_without_users():
    b = Builder(chain("ABS"))
    b.op("NEG", [Tensor("state", (1,), np.dtype(np.float32), is_variable=True)])
    b.op("EXP", b.graph.inputs)
    rewrite(b.graph, [])
    assert kinds_of(b.graph) == ["ABS", "NEG"]


def test_a_rule_that_never_settles_is_named():
    @rewrites("ABS")
    def again(editor, op):
        return editor.op("ABS", op.inputs)

    with pytest.raises(InternalError, match=r"rewrite again, at ABS .* never settles"):
        rewrite(chain("ABS"), [again])


def test_a_rule_that_changes_a_shape_is_named():
    @rewrites("ABS")
    def flatten(editor, op):
        return editor.reshape(op.inputs[0], [6])

    with pytest.raises(InternalError, match=r"rewrite flatten, at ABS .* replaced"):
        rewrite(chain("ABS"), [flatten])
