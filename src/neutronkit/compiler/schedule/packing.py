"""Static memory allocation: addresses for blocks whose sizes and live ranges are known."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from neutronkit.compiler.layers import Span


class Request(NamedTuple):
    """`size` bytes that are live from time `first` to `last`, both included."""

    size: int
    first: int
    last: int
    may_move: bool = False
    """Timing may move it later. It is placed last, so that it then leaves no gap."""


_ORDERS: tuple[Callable[[Request], tuple[int, int]], ...] = (
    lambda request: (request.may_move, -request.size),
    lambda request: (-request.size, request.first),
    lambda request: (request.first - request.last, -request.size),
    lambda request: (request.first, -request.size),
    lambda request: (-request.last, -request.size),
)


def pack(requests: Sequence[Request], enough: int = 0) -> tuple[list[int], int]:
    """An address for each request, and the memory that they need in all.

    Greedy orders are tried until one needs no more than `enough`, or than the peak of live bytes.
    """
    starts = sorted({request.first for request in requests})
    # Two live ranges overlap only if one holds the start of the other.
    moments = [
        range(bisect.bisect_left(starts, first), bisect.bisect_right(starts, last))
        for _, first, last, _ in requests
    ]
    loads = [0] * len(starts)
    for request, during in zip(requests, moments, strict=True):
        for moment in during:
            loads[moment] += request.size
    peak = max(loads, default=0)
    attempts = []
    for both_ends in (False, True):
        for key in _ORDERS:
            order = sorted(range(len(requests)), key=lambda index: key(requests[index]))
            addresses = _fit(requests, moments, order, max(peak, enough) if both_ends else 0)
            total = max((a + r.size for a, r in zip(addresses, requests, strict=True)), default=0)
            if total <= max(peak, enough):
                return addresses, total
            attempts.append((addresses, total))
    return min(attempts, key=lambda attempt: attempt[1])


def lowest_gap(taken: Sequence[Span], size: int) -> int:
    """The first address with `size` free bytes. `taken` is sorted."""
    address = 0
    for start, stop in taken:
        if start - address >= size:
            break
        address = max(address, stop)
    return address


def _fit(
    requests: Sequence[Request], moments: list[range], order: list[int], top: int
) -> list[int]:
    """Place requests in `order`: at address 0, else just under `top`, else in the lowest gap."""
    addresses = [0] * len(requests)
    taken: dict[int, list[Span]] = defaultdict(list)
    begun: dict[int, list[Span]] = defaultdict(list)
    for index in order:
        size = requests[index].size
        first, *later = moments[index]
        others = sorted(taken[first] + [span for moment in later for span in begun[moment]])
        address = lowest_gap(others, size)
        if address and all(stop <= top - size for _, stop in others):
            address = top - size
        addresses[index] = address
        span = address, address + size
        begun[first].append(span)
        for moment in moments[index]:
            taken[moment].append(span)
    return addresses
