"""The structs, constants and functions of sorus.h and dlpack.h, for ctypes."""

from ctypes import (
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

SORUS_ABI_MAJOR = 1
SORUS_ABI_MINOR = 0
SORUS_MAX_AXES = 32
SORUS_POSITION_AXES = 4
SORUS_OPTIONAL = 1
SORUS_CHECKS_INDICES = 1
SORUS_NEEDS_NOTHING = 0x80000000
SORUS_ALL_STREAMS = -1

DLPACK_VERSION = (1, 3)
DLPACK_FLAG_BITMASK_IS_COPIED = 2
CPU, CUDA, CUDA_MANAGED = 1, 2, 13


class DLDevice(Structure):
    _fields_ = (("device_type", c_int32), ("device_id", c_int32))


class DLDataType(Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class DLTensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", DLDevice),
        ("ndim", c_int32),
        ("dtype", DLDataType),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DLPackVersion(Structure):
    _fields_ = (("major", c_uint32), ("minor", c_uint32))


class SorusTensor(Structure):
    _fields_ = (
        ("version", DLPackVersion),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("dl_tensor", DLTensor),
    )


class SorusError(Structure):
    _fields_ = (
        ("code", c_int32),
        ("position_axes", c_int32),
        ("position", c_int64 * SORUS_POSITION_AXES),
        ("message", c_char * 984),
    )


class SorusArgument(Structure):
    _fields_ = (("name", c_char_p), ("flags", c_uint32), ("in_place", c_uint32))


class SorusValue(Structure):
    _fields_ = (("integer", c_int64), ("real", c_double), ("list", POINTER(c_int64)))


class SorusOption(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int32),
        ("choice_count", c_int32),
        ("choices", POINTER(c_char_p)),
        ("default_value", SorusValue),
    )


class SorusOperation(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("summary", c_char_p),
        ("inputs", POINTER(SorusArgument)),
        ("outputs", POINTER(SorusArgument)),
        ("options", POINTER(SorusOption)),
        ("device_types", POINTER(c_int32)),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("option_count", c_int32),
        ("device_count", c_int32),
        ("flags", c_uint32),
        ("implementation", c_void_p),
    )


class SorusPluginInfo(Structure):
    _fields_ = (("size", c_size_t), ("name", c_char_p), ("path", c_char_p), ("failure", c_char_p))


class SorusDeviceInfo(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char * 256),
        ("memory_bytes", c_int64),
        ("processors", c_int32),
        ("compute_capability", c_int32),
        ("shared_memory_bytes", c_int32),
    )


class Lane(Structure):
    """From the shim's shim.h."""

    _fields_ = (("next", c_void_p), ("device", DLDevice), ("stream", c_void_p), ("status", c_void_p))


def _fallible(*parameters: Any) -> tuple[Any, ...]:
    return (c_int, *parameters, POINTER(SorusError))


# The result, then the parameters.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "sorus_version": (c_char_p,),
    "sorus_check_abi": _fallible(c_int32, c_int32),
    "sorus_find": _fallible(c_char_p, POINTER(c_void_p)),
    "sorus_operation_at": (c_void_p, c_int32),
    "sorus_plugin_at": (POINTER(SorusPluginInfo), c_int32),
    "sorus_load_plugin": _fallible(c_char_p),
    "sorus_status_poll": _fallible(c_void_p),
    "sorus_device_count": _fallible(c_int32, POINTER(c_int32)),
    "sorus_device_info": _fallible(DLDevice, POINTER(POINTER(SorusDeviceInfo))),
    "sorus_tensor_create": _fallible(POINTER(DLTensor), c_void_p, POINTER(c_void_p)),
    "sorus_copy": _fallible(c_void_p, POINTER(SorusTensor), c_void_p),
    "sorus_synchronize": _fallible(DLDevice, c_void_p),
    "sorus_stream_order": _fallible(DLDevice, c_void_p, c_void_p),
    "sorus_memory_usage": _fallible(DLDevice, POINTER(c_int64), POINTER(c_int64)),
    "sorus_memory_trim": _fallible(DLDevice),
    "sorus_num_threads": (c_int32,),
    "sorus_set_num_threads": _fallible(c_int32),
}

_DTYPE_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6


def dtype_name(code: int, bits: int) -> str:
    """The name that NumPy and PyTorch give a DLPack element type."""
    if code == _BOOL:
        return "bool"
    return (
        f"{_DTYPE_FAMILIES[code]}{bits}" if code in _DTYPE_FAMILIES else f"DLPack type {code} of {bits} bits"
    )
