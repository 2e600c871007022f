"""Devices, threads, memory and waiting."""

import operator
import re
from collections.abc import Iterator
from ctypes import POINTER, c_int32, c_int64
from dataclasses import dataclass

from ._abi import CPU, CUDA, SORUS_ALL_STREAMS, DLDevice, Lane, SorusDeviceInfo
from ._errors import SorusTypeError, SorusValueError, checked, text
from ._library import library, shim


@dataclass(frozen=True)
class Device:
    """The hardware behind "cpu" or "cuda:N"."""

    name: str
    memory_bytes: int
    processors: int
    compute_capability: int


def device_name(device: DLDevice) -> str:
    return "cpu" if device.device_type == CPU else f"cuda:{device.device_id}"


def parse_device(device: object) -> DLDevice:
    """Takes a name, or anything that prints as one, such as a torch.device."""
    match = re.fullmatch(r"cpu|(cuda)(?::(\d{1,9}))?", str(device))
    if not match:
        raise SorusValueError(f"device: expected 'cpu', 'cuda' or 'cuda:N', found {device!r}")
    return DLDevice(CUDA, int(match[2] or 0)) if match[1] else DLDevice(CPU, 0)


def _describe(device: DLDevice) -> Device:
    pointer = POINTER(SorusDeviceInfo)()
    checked(library.sorus_device_info, device, pointer)
    info = pointer.contents
    return Device(text(info.name), info.memory_bytes, info.processors, info.compute_capability)


def devices() -> dict[str, Device]:
    """The usable devices by name: "cpu", then "cuda:0" and so on."""
    gpus = c_int32(0)
    library.sorus_device_count(CUDA, gpus, None)  # Having no GPU is no error here.
    usable = [DLDevice(CPU, 0), *(DLDevice(CUDA, index) for index in range(gpus.value))]
    return {device_name(device): _describe(device) for device in usable}


def _lanes() -> Iterator[Lane]:
    address = shim.sorus_python_lanes()
    while address:
        lane = Lane.from_address(address)
        yield lane
        address = lane.next


def synchronize() -> None:
    """Waits for every GPU that Sorus has run on, and raises a bad index that a deferred call met."""
    lanes = list(_lanes())
    # Whole devices, because a captured graph may be replayed on any stream.
    for index in {lane.device.device_id for lane in lanes if lane.device.device_type == CUDA}:
        checked(library.sorus_synchronize, DLDevice(CUDA, index), SORUS_ALL_STREAMS)
    for lane in lanes:
        if lane.status:
            checked(library.sorus_status_poll, lane.status)


def num_threads() -> int:
    """The threads that a CPU call may use."""
    return int(library.sorus_num_threads())


def set_num_threads(count: int) -> None:
    """Sets the threads that a CPU call may use, the caller's included."""
    if not hasattr(count, "__index__"):
        raise SorusTypeError(f"set_num_threads: expected an integer, found {count!r}")
    count = operator.index(count)
    if c_int32(count).value != count:
        raise SorusValueError(f"set_num_threads: expected a number of threads, found {count}")
    checked(library.sorus_set_num_threads, count)


def memory_usage(device: object = "cpu") -> tuple[int, int]:
    """The bytes of Sorus's own memory that are in use, and those plus what it keeps for reuse."""
    used, reserved = c_int64(), c_int64()
    checked(library.sorus_memory_usage, parse_device(device), used, reserved)
    return used.value, reserved.value


def trim_memory(device: object = "cpu") -> None:
    """Waits for the device and gives back the memory that Sorus keeps for reuse."""
    checked(library.sorus_memory_trim, parse_device(device))
