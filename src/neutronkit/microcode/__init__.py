"""The microcode format: one definition, from which both the Python and the C++ side follow."""

from neutronkit.microcode import long_tail as long_tail
from neutronkit.microcode.job import DMA as DMA
from neutronkit.microcode.job import OPCODES as OPCODES
from neutronkit.microcode.job import Access as Access
from neutronkit.microcode.job import Job as Job
from neutronkit.microcode.opcodes import Binary as Binary
from neutronkit.microcode.opcodes import BinaryFunction as BinaryFunction
from neutronkit.microcode.opcodes import Conv as Conv
from neutronkit.microcode.opcodes import Copy as Copy
from neutronkit.microcode.opcodes import Depthwise as Depthwise
from neutronkit.microcode.opcodes import Fill as Fill
from neutronkit.microcode.opcodes import Lookup as Lookup
from neutronkit.microcode.opcodes import Pool as Pool
from neutronkit.microcode.opcodes import Reduce as Reduce
from neutronkit.microcode.opcodes import Reduction as Reduction
from neutronkit.microcode.opcodes import Rounding as Rounding
from neutronkit.microcode.program import FORMAT_VERSION as FORMAT_VERSION
from neutronkit.microcode.program import Program as Program
from neutronkit.microcode.program import Tick as Tick
from neutronkit.microcode.program import decode as decode
from neutronkit.microcode.program import encode as encode
from neutronkit.microcode.program import identify as identify
from neutronkit.microcode.view import ABSENT as ABSENT
from neutronkit.microcode.view import Element as Element
from neutronkit.microcode.view import Space as Space
from neutronkit.microcode.view import View as View
