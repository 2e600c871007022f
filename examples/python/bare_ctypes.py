"""Calls tree.forward through the C API with nothing but ctypes and NumPy. Set SORUS_LIBRARY first."""

import ctypes
import os
from ctypes import POINTER, c_char, c_int32, c_int64, c_size_t, c_uint32, c_void_p

import numpy as np


class Error(ctypes.Structure):
    _fields_ = (
        ("code", c_int32),
        ("position_axes", c_int32),
        ("position", c_int64 * 4),
        ("message", c_char * 984),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, POINTER(c_void_p)) for name in ("inputs", "outputs", "options")),
        *((name, c_int32) for name in ("input_count", "output_count")),
        *((name, c_uint32) for name in ("options_given", "needs", "flags")),
        *((name, c_void_p) for name in ("stream", "status", "allocator")),
    )


x = np.array([[3.0, 0.5]])
thresholds = np.array([[1.0, 0.0, 2.0]])
ordinals = np.array([[0, 1, 1]])
weights = np.array([[10.0, 20.0, 30.0, 40.0]])
y = np.empty((1, 1))

# A DLPack capsule holds the very struct that Sorus takes. It must live until the call returns.
capsules = [array.__dlpack__(max_version=(1, 0)) for array in (x, thresholds, ordinals, weights, y)]
open_capsule = ctypes.pythonapi.PyCapsule_GetPointer
open_capsule.restype, open_capsule.argtypes = c_void_p, (ctypes.py_object, ctypes.c_char_p)
*inputs, output = (open_capsule(capsule, b"dltensor_versioned") for capsule in capsules)
call = Call(ctypes.sizeof(Call), (c_void_p * 4)(*inputs), (c_void_p * 1)(output), None, 4, 1)

sorus = ctypes.CDLL(os.environ["SORUS_LIBRARY"])
operation, error = c_void_p(), Error()
if (
    sorus.sorus_check_abi(1, 0, ctypes.byref(error))
    or sorus.sorus_find(b"tree.forward", ctypes.byref(operation), ctypes.byref(error))
    or sorus.sorus_call(operation, ctypes.byref(call), ctypes.byref(error))
):
    raise SystemExit(error.message.decode())
print("y =", y)
