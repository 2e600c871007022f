// libsorus-python.so: the hot path of the Python package. It turns arrays into a SorusCall without going
// through ctypes. It handles the ordinary cases only, and hands all others to the package's _dispatch.py.
//
// Everything runs with the GIL held, unless it says otherwise. A function that fails sets a Python
// exception and returns NULL or false.
#ifndef SORUS_PYTHON_SHIM_H
#define SORUS_PYTHON_SHIM_H

#include <sorus.h>

#include "cpython.h"

// The entries of libsorus.so, which the shim does not link.
typedef struct Library {
  int (*call)(const SorusOperation*, const SorusCall*, SorusError*);
  int (*status_create)(DLDevice, SorusStatus**, SorusError*);
  int (*status_poll)(SorusStatus*, SorusError*);
} Library;

extern Library library;

#define LEGACY_CAPSULE "dltensor"
#define VERSIONED_CAPSULE "dltensor_versioned"

// What the shim knows of a framework: the fields of the tuple Hooks in _framework.py, in order.
typedef enum Hook {
  kExchangeApi,
  kExport,
  kCurrentStream,
  kAllocators,
  kLendsScratch,
  kAdopt,
  kIsNegated,
  kIsConjugated,
  kStorageOffset,
  kNeedsCareAsOutput,
  kMarkWritten,
} Hook;

typedef struct Framework {
  PyObject* hooks;
  const DLPackExchangeAPI* exchange;  // or NULL
} Framework;

// A borrowed reference, or NULL if the framework has no such hook.
static inline PyObject* hook(const Framework* framework, Hook which) {
  PyObject* value = py.PyTuple_GetItem(framework->hooks, which);
  return value == py.none ? nullptr : value;
}

static inline bool is_gpu(DLDevice device) {
  return device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged;
}

// ---- borrow.c ----

// An array's memory, described for one call.
typedef struct Loan {
  SorusTensor* tensor;
  PyObject* capsule;  // owned, or NULL
  SorusTensor storage;
  int64_t shape[SORUS_MAX_AXES];
  int64_t strides[SORUS_MAX_AXES];
} Loan;

Framework framework_from(PyObject* hooks);
// After any of these three, successful or not, the caller drops `loan->capsule`.
bool borrow_capsule(PyObject* capsule, Loan* loan);
bool borrow_array(const Framework* framework, PyObject* array, Loan* loan);
// Also fails, with no exception, if the array's memory is not all that there is to it.
bool borrow_ordinary_array(const Framework* framework, PyObject* array, bool is_output, Loan* loan);
bool find_current_stream(const Framework* framework, DLDevice device, void** stream);

// ---- memory.c ----

// The context of a SorusAllocator that draws on a framework.
typedef struct Memory {
  const Framework* framework;
  PyThreadState* suspended;  // set while the call runs without the GIL
  PyObject* failure;         // owned: what an allocation raised
  struct Scratch* scratch;
  PyObject* arrays[SORUS_MAX_ARGUMENTS];  // owned: the new outputs
  Loan loans[SORUS_MAX_ARGUMENTS];        // set where `arrays` is
} Memory;

SorusAllocator open_memory(Memory* memory, const Framework* framework, DLDevice device);
void close_memory(Memory* memory);

// ---- lanes.c ----

// A stream that calls have run on. Lanes are never freed, since a captured graph may write to a status at
// any later time. Python walks the list in synchronize().
typedef struct Lane {
  struct Lane* next;
  DLDevice device;
  void* stream;
  SorusStatus* status;  // NULL until the first deferred call
} Lane;

Lane* find_lane(DLDevice device, void* stream);
Lane* add_lane(DLDevice device, void* stream);

// ---- The builtins: call.c and share.c ----

Builtin run, run_exported, own, share;

// A capsule that owns `tensor`, which is deleted even if this fails.
PyObject* own_tensor(SorusTensor* tensor);

#endif
