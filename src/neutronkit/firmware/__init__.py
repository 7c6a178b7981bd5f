"""The firmware folder: C and C++ sources that run one model on an MCU, from raw data to results."""

from neutronkit.firmware.folder import Firmware, write_firmware

__all__ = ["Firmware", "write_firmware"]
