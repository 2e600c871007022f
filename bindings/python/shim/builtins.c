// What Python calls through ctypes, once, to get builtin functions that it can call without ctypes.
#include <string.h>

#include "shim.h"

Library library;

// Takes the dlopen handle of libsorus.so. Returns the name of a symbol that is missing, or NULL.
SORUS_EXPORT const char* sorus_python_start(void* handle) {
  if (!find_symbol(handle, "sorus_call", (void*)&library.call)) return "sorus_call";
  if (!find_symbol(handle, "sorus_status_create", (void*)&library.status_create))
    return "sorus_status_create";
  if (!find_symbol(handle, "sorus_status_poll", (void*)&library.status_poll)) return "sorus_status_poll";
  return find_cpython();
}

// The builtin receives `self` with each call, so the shim keeps no Python object of its own.
SORUS_EXPORT PyObject* sorus_python_builtin(const char* name, PyObject* self) {
  static PyMethodDef builtins[] = {
      {"run", run, kFastCall, nullptr},
      {"run_exported", run_exported, kFastCall, nullptr},
      {"own", own, kFastCall, nullptr},
      {"share", share, kFastCall, nullptr},
  };
  for (size_t i = 0; i < sizeof builtins / sizeof *builtins; ++i) {
    if (strcmp(name, builtins[i].name) == 0) return py.PyCFunction_NewEx(&builtins[i], self, nullptr);
  }
  return raise_type_error("the shim has no builtin of this name");
}
