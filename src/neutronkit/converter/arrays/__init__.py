"""A small array library whose functions emit TFLite operators. Lowerings are written in it."""

from neutronkit.converter.arrays.emitter import NPU_RANK as NPU_RANK
from neutronkit.converter.arrays.emitter import Emitter as Emitter
from neutronkit.converter.arrays.frames import frame as frame
from neutronkit.converter.arrays.frames import innermost as innermost
from neutronkit.converter.arrays.frames import reduce as reduce
from neutronkit.converter.arrays.layout import channels_last as channels_last
from neutronkit.converter.arrays.movement import broadcast_to as broadcast_to
from neutronkit.converter.arrays.movement import check_size as check_size
from neutronkit.converter.arrays.movement import chunks as chunks
from neutronkit.converter.arrays.movement import concat as concat
from neutronkit.converter.arrays.movement import flip as flip
from neutronkit.converter.arrays.movement import pad as pad
from neutronkit.converter.arrays.movement import part as part
from neutronkit.converter.arrays.movement import pick as pick
from neutronkit.converter.arrays.movement import repeat as repeat
from neutronkit.converter.arrays.movement import select as select
from neutronkit.converter.arrays.movement import stack as stack
from neutronkit.converter.arrays.movement import take as take
from neutronkit.converter.arrays.products import dense as dense
from neutronkit.converter.arrays.products import matmul as matmul
from neutronkit.converter.arrays.value import Value as Value
