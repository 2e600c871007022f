// Describes an array as a SorusTensor, through DLPack's C exchange API or through a capsule.
#include "shim.h"

Framework framework_from(PyObject* hooks) {
  Framework framework = {hooks, nullptr};
  PyObject* capsule = hook(&framework, kExchangeApi);
  if (capsule && py.PyCapsule_IsValid(capsule, "dlpack_exchange_api")) {
    const DLPackExchangeAPI* api = py.PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (api->header.version.major == DLPACK_MAJOR_VERSION && api->dltensor_from_py_object_no_sync) {
      framework.exchange = api;
    }
  }
  return framework;
}

static DLTensor* use_storage(Loan* loan) {
  loan->storage = (SorusTensor){.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}};
  loan->tensor = &loan->storage;
  return &loan->storage.dl_tensor;
}

// The capsule keeps its name, so its producer cleans up when it is dropped.
bool borrow_capsule(PyObject* capsule, Loan* loan) {
  loan->capsule = retain(capsule);
  if (py.PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
    loan->tensor = py.PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
    return true;
  }
  const DLManagedTensor* legacy = py.PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
  if (legacy) *use_storage(loan) = legacy->dl_tensor;
  return legacy != nullptr;
}

static bool borrow_view(const DLPackExchangeAPI* api, PyObject* array, Loan* loan) {
  DLTensor* view = use_storage(loan);
  if (api->dltensor_from_py_object_no_sync(array, view) != 0) return false;
  if (view->ndim > SORUS_MAX_AXES) return true;  // The library refuses it.
  // The view points into the array, which another thread may reshape once the GIL is released.
  for (int32_t axis = 0; axis < view->ndim; ++axis) {
    loan->shape[axis] = view->shape[axis];
    loan->strides[axis] = view->strides[axis];
  }
  view->shape = loan->shape;
  view->strides = loan->strides;
  return true;
}

bool borrow_array(const Framework* framework, PyObject* array, Loan* loan) {
  loan->capsule = nullptr;
  if (framework->exchange) return borrow_view(framework->exchange, array, loan);
  PyObject* capsule = call_one(hook(framework, kExport), array);
  const bool borrowed = capsule && borrow_capsule(capsule, loan);
  py.Py_DecRef(capsule);
  return borrowed;
}

// The hook's answer as a number: 0 if there is no such hook, and -1 if it raises.
static long long ask(const Framework* framework, Hook question, PyObject* array) {
  PyObject* function = hook(framework, question);
  if (!function) return 0;
  PyObject* answer = call_one(function, array);
  const long long number = answer ? py.PyLong_AsLongLong(answer) : -1;
  py.Py_DecRef(answer);
  return number;
}

// A view of a storage that has no memory points at its bare offset. Few real addresses are so low, which
// spares most calls the question.
static bool lacks_memory(const Framework* framework, PyObject* array, const DLTensor* view) {
  const uint64_t address = (uintptr_t)view->data;
  if (address == 0 || address >> 40 != 0) return false;
  const long long offset = ask(framework, kStorageOffset, array);
  return offset < 0 || address == (uint64_t)offset * (view->dtype.bits / 8);
}

bool borrow_ordinary_array(const Framework* framework, PyObject* array, bool is_output, Loan* loan) {
  if (!borrow_array(framework, array, loan) || loan->tensor->version.major != DLPACK_MAJOR_VERSION)
    return false;
  const DLTensor* view = &loan->tensor->dl_tensor;
  return !ask(framework, kIsNegated, array) &&
         !(view->dtype.code == kDLComplex && ask(framework, kIsConjugated, array)) &&
         !(is_output && ask(framework, kNeedsCareAsOutput, array)) && !lacks_memory(framework, array, view);
}

bool find_current_stream(const Framework* framework, DLDevice device, void** stream) {
  *stream = nullptr;
  if (!is_gpu(device)) return true;
  if (framework->exchange)
    return framework->exchange->current_work_stream(kDLCUDA, device.device_id, stream) == 0;
  PyObject* id = py.PyLong_FromLongLong(device.device_id);
  PyObject* handle = id ? call_one(hook(framework, kCurrentStream), id) : nullptr;
  if (handle) *stream = py.PyLong_AsVoidPtr(handle);
  py.Py_DecRef(handle);
  py.Py_DecRef(id);
  return !py.PyErr_Occurred();
}
