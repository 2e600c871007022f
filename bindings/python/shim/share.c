// Shares a tensor that the library allocated among a sorus.Tensor and the capsules that it exports.
// Consumers run deleters on any thread, even after Python has shut down, so none of them touches Python.
#include <stdatomic.h>
#include <stdlib.h>

#include "shim.h"

#define OWNER_CAPSULE "sorus.owner"

typedef struct Shared {
  atomic_size_t references;
  SorusTensor* tensor;
} Shared;

static void drop(Shared* shared) {
  if (atomic_fetch_sub(&shared->references, 1) != 1) return;
  shared->tensor->deleter(shared->tensor);
  free(shared);
}

static void delete_versioned(DLManagedTensorVersioned* tensor) {
  drop(tensor->manager_ctx);
  free(tensor);
}

static void delete_legacy(DLManagedTensor* tensor) {
  drop(tensor->manager_ctx);
  free(tensor);
}

// A consumer that took over an exported tensor has renamed its capsule.
static void destroy_capsule(PyObject* capsule) {
  if (py.PyCapsule_IsValid(capsule, OWNER_CAPSULE)) {
    drop(py.PyCapsule_GetPointer(capsule, OWNER_CAPSULE));
  } else if (py.PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
    delete_versioned(py.PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE));
  } else if (py.PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
    delete_legacy(py.PyCapsule_GetPointer(capsule, LEGACY_CAPSULE));
  }
}

PyObject* own_tensor(SorusTensor* tensor) {
  Shared* shared = malloc(sizeof *shared);
  if (!shared) {
    tensor->deleter(tensor);
    return py.PyErr_NoMemory();
  }
  atomic_init(&shared->references, 1);
  shared->tensor = tensor;
  PyObject* owner = py.PyCapsule_New(shared, OWNER_CAPSULE, destroy_capsule);
  if (!owner) drop(shared);
  return owner;
}

// own(address of a SorusTensor) -> owner
PyObject* own(PyObject* /*self*/, PyObject* const* arguments, ptrdiff_t count) {
  SorusTensor* tensor = count == 1 ? py.PyLong_AsVoidPtr(arguments[0]) : nullptr;
  return tensor ? own_tensor(tensor) : raise_type_error("own() takes the address of a tensor");
}

// share(owner, None for a legacy capsule or else DLPack's flags) -> capsule
PyObject* share(PyObject* /*self*/, PyObject* const* arguments, ptrdiff_t count) {
  if (count != 2) return raise_type_error("share() takes an owner and flags");
  Shared* shared = py.PyCapsule_GetPointer(arguments[0], OWNER_CAPSULE);
  const bool versioned = arguments[1] != py.none;
  const uint64_t flags = shared && versioned ? (uint64_t)py.PyLong_AsLongLong(arguments[1]) : 0;
  if (!shared || py.PyErr_Occurred()) return nullptr;

  union {
    DLManagedTensorVersioned versioned;
    DLManagedTensor legacy;
  }* exported = malloc(sizeof *exported);
  if (!exported) return py.PyErr_NoMemory();
  const SorusTensor* tensor = shared->tensor;
  if (versioned) {
    exported->versioned = (SorusTensor){tensor->version, shared, delete_versioned, flags, tensor->dl_tensor};
  } else {
    exported->legacy = (DLManagedTensor){tensor->dl_tensor, shared, delete_legacy};
  }
  PyObject* capsule =
      py.PyCapsule_New(exported, versioned ? VERSIONED_CAPSULE : LEGACY_CAPSULE, destroy_capsule);
  if (capsule) {
    atomic_fetch_add(&shared->references, 1);
  } else {
    free(exported);
  }
  return capsule;
}
