// A SorusAllocator whose outputs and scratch are arrays of the caller's framework.
//
// The exchange API's allocator is not used: PyTorch takes its results for foreign memory, which cannot be
// resized and on which record_stream silently does nothing.
#include <stdlib.h>

#include "shim.h"

typedef struct Scratch {
  struct Scratch* next;
  void* data;
  PyObject* array;
} Scratch;

static void take_gil(const Memory* memory) {
  if (memory->suspended) py.PyEval_RestoreThread(memory->suspended);
}

static void give_gil(const Memory* memory) {
  if (memory->suspended) py.PyEval_SaveThread();
}

// Puts the pending exception aside until the library has returned.
static void keep_failure(Memory* memory) {
  PyObject* type = NULL;
  PyObject* value = NULL;
  PyObject* traceback = NULL;
  py.PyErr_Fetch(&type, &value, &traceback);
  py.PyErr_NormalizeException(&type, &value, &traceback);
  py.Py_DecRef(type);
  py.Py_DecRef(traceback);
  py.Py_DecRef(memory->failure);
  memory->failure = value;
}

static PyObject* tuple_of(const int64_t* values, int32_t count) {
  PyObject* tuple = py.PyTuple_New(count);
  for (int32_t i = 0; tuple && i < count; ++i) {
    PyObject* item = py.PyLong_FromLongLong(values[i]);
    if (!item) {
      py.Py_DecRef(tuple);
      return NULL;
    }
    py.PyTuple_SetItem(tuple, i, item);
  }
  return tuple;
}

// The pair (function, dtype) for such tensors. Allocators.__missing__ in _framework.py unpacks the key.
static PyObject* find_allocator(const Framework* framework, const DLTensor* prototype) {
  const long long gpu = is_gpu(prototype->device) ? prototype->device.device_id + 1 : 0;
  PyObject* key = py.PyLong_FromLongLong(gpu << 16 | prototype->dtype.code << 8 | prototype->dtype.bits);
  PyObject* allocator = key ? py.PyObject_GetItem(hook(framework, kAllocators), key) : NULL;
  py.Py_DecRef(key);
  return allocator;
}

static PyObject* new_array(const Framework* framework, const DLTensor* prototype) {
  int64_t compact[SORUS_MAX_AXES];
  uint64_t stride = 1;
  for (int32_t axis = prototype->ndim - 1; axis >= 0; --axis) {
    compact[axis] = (int64_t)stride;
    if (prototype->shape[axis] > 1) stride *= (uint64_t)prototype->shape[axis];
  }
  PyObject* allocator = find_allocator(framework, prototype);
  PyObject* shape = allocator ? tuple_of(prototype->shape, prototype->ndim) : NULL;
  PyObject* strides = shape ? tuple_of(compact, prototype->ndim) : NULL;
  PyObject* array = strides ? py.PyObject_CallFunctionObjArgs(py.PyTuple_GetItem(allocator, 0), shape,
                                                              strides, py.PyTuple_GetItem(allocator, 1), NULL)
                            : NULL;
  py.Py_DecRef(strides);
  py.Py_DecRef(shape);
  py.Py_DecRef(allocator);
  return array;
}

// On success the caller owns the array and the loan's capsule.
static PyObject* new_borrowed_array(Memory* memory, const DLTensor* prototype, Loan* loan) {
  loan->capsule = NULL;
  PyObject* array = new_array(memory->framework, prototype);
  if (array && borrow_array(memory->framework, array, loan)) return array;
  keep_failure(memory);
  py.Py_DecRef(loan->capsule);
  py.Py_DecRef(array);
  return NULL;
}

static SorusTensor* allocate_output(void* context, int32_t index, const DLTensor* prototype) {
  Memory* memory = context;
  Loan* loan = &memory->loans[index];
  take_gil(memory);
  memory->arrays[index] = new_borrowed_array(memory, prototype, loan);
  give_gil(memory);
  if (!memory->arrays[index]) return NULL;
  // With no deleter, so that a failing call leaves the array to close_memory.
  loan->storage = *loan->tensor;
  loan->storage.deleter = NULL;
  return &loan->storage;
}

// The framework orders its memory on its current stream, which is the call's.
static void* allocate_scratch(void* context, size_t bytes, DLDevice device, void* stream) {
  (void)stream;
  Memory* memory = context;
  int64_t length = bytes == 0 ? 1 : (int64_t)bytes;
  Scratch* scratch = length > 0 ? malloc(sizeof *scratch) : NULL;
  if (!scratch) return NULL;
  const DLTensor prototype = {.device = device, .ndim = 1, .dtype = {kDLUInt, 8, 1}, .shape = &length};
  Loan loan;
  take_gil(memory);
  PyObject* array = new_borrowed_array(memory, &prototype, &loan);
  void* data = array ? (char*)loan.tensor->dl_tensor.data + loan.tensor->dl_tensor.byte_offset : NULL;
  if (array) py.Py_DecRef(loan.capsule);
  give_gil(memory);
  *scratch = (Scratch){memory->scratch, data, array};
  memory->scratch = scratch;
  return data;
}

static void drop_scratch(Scratch** link) {
  Scratch* scratch = *link;
  *link = scratch->next;
  py.Py_DecRef(scratch->array);
  free(scratch);
}

static void release_scratch(void* context, void* data, DLDevice device, void* stream) {
  (void)device;
  (void)stream;
  Memory* memory = context;
  Scratch** link = &memory->scratch;
  while (*link && (*link)->data != data) link = &(*link)->next;
  if (!*link) return;
  take_gil(memory);
  drop_scratch(link);
  give_gil(memory);
}

SorusAllocator open_memory(Memory* memory, const Framework* framework, DLDevice device) {
  memory->framework = framework;
  memory->suspended = NULL;
  memory->failure = NULL;
  memory->scratch = NULL;
  for (int i = 0; i < SORUS_MAX_ARGUMENTS; ++i) memory->arrays[i] = NULL;
  SorusAllocator allocator = {.size = sizeof allocator, .context = memory};
  if (hook(framework, kAllocators)) allocator.output = allocate_output;
  if (is_gpu(device) && py.PyObject_IsTrue(hook(framework, kLendsScratch))) {
    allocator.scratch = allocate_scratch;
    allocator.release = release_scratch;
  }
  return allocator;
}

void close_memory(Memory* memory) {
  while (memory->scratch) drop_scratch(&memory->scratch);
  for (int i = 0; i < SORUS_MAX_ARGUMENTS; ++i) {
    if (!memory->arrays[i]) continue;
    py.Py_DecRef(memory->loans[i].capsule);
    py.Py_DecRef(memory->arrays[i]);
  }
  py.Py_DecRef(memory->failure);
}
