"""TFLite Micro, the interpreter on the MCUs: what it runs, and how much memory it takes."""

from neutronkit.targets.micro.arena import (
    planned_bytes,
    reserved_bytes,
    resource_variables,
    tensor_arena_bytes,
)
from neutronkit.targets.micro.kernels import Lack, lack_of, lacks, resolver_method
from neutronkit.targets.micro.usage import MicroUsage, micro_usage, sram_warnings

__all__ = [
    "Lack",
    "MicroUsage",
    "lack_of",
    "lacks",
    "micro_usage",
    "planned_bytes",
    "reserved_bytes",
    "resolver_method",
    "resource_variables",
    "sram_warnings",
    "tensor_arena_bytes",
]
