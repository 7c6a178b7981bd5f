"""How every result describes a model's input or output."""

from dataclasses import dataclass
from typing import Self

from neutronkit.graph.ir import Tensor


@dataclass(frozen=True)
class Port:
    """An input or output. If it is quantized, real = scale * (stored - zero_point).

    The field names are JSON keys.
    """

    name: str
    shape: tuple[int, ...]
    type: str
    scale: float | None
    zero_point: int | None
    scales: tuple[float, ...]
    """One for the tensor, one for each channel, or none."""
    zero_points: tuple[int, ...]
    layout: str
    """Such as "NCHW" or "NHWC", or "" where the meaning of the axes is not known."""
    order: tuple[int, ...]
    """`array.transpose(order)` turns the source model's array into this one."""

    @classmethod
    def of(cls, tensor: Tensor, layout: str = "", order: tuple[int, ...] | None = None) -> Self:
        quant = tensor.quant
        return cls(
            name=tensor.name,
            shape=tensor.shape,
            type=str(tensor.dtype),
            scale=quant.scales[0] if quant else None,
            zero_point=quant.zero_points[0] if quant else None,
            scales=quant.scales if quant else (),
            zero_points=quant.zero_points if quant else (),
            layout=layout,
            order=tuple(range(tensor.rank)) if order is None else order,
        )
