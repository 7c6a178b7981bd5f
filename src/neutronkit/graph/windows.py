"""Where the sliding window of a convolution or a pool lies along one axis."""

from dataclasses import dataclass

from neutronkit.graph.ir import ABSENT, Op
from neutronkit.graph.ops import operands
from neutronkit.graph.ops.definition import Role


@dataclass(frozen=True)
class Window:
    """Output `i` reads the inputs `i * stride - before + k * dilation`, for k below `kernel`."""

    size: int
    """The input's length."""
    kernel: int
    stride: int = 1
    dilation: int = 1
    padding: str = "VALID"

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        reach = self.size if self.padding == "SAME" else self.size - self.span + 1
        return max(0, -(-reach // self.stride))

    @property
    def before(self) -> int:
        return self._padded // 2

    @property
    def after(self) -> int:
        return self._padded - self.before

    @property
    def _padded(self) -> int:
        return max(0, (self.outputs - 1) * self.stride + self.span - self.size)


def windows(op: Op) -> tuple[Window, Window]:
    """The row and column windows of a 2-D convolution or pool.

    For TRANSPOSE_CONV they are those of the convolution that it undoes: `size` is its output's.
    """
    options = op.options
    stated = operands.operand(op, Role.OUTPUT_SHAPE)
    image = operands.data(op).shape if stated is ABSENT else stated.ints()
    if "filter_height" in options:
        kernel = (options["filter_height"], options["filter_width"])
    else:
        kernel = (operands.weights(op).shape[1], operands.weights(op).shape[2])
    rows, columns = (
        Window(
            image[1 + index],
            kernel[index],
            options[f"stride_{axis}"],
            options.get(f"dilation_{axis}_factor", 1),
            options["padding"],
        )
        for index, axis in enumerate("hw")
    )
    return rows, columns
