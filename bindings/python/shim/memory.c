// A SorusAllocator whose outputs and scratch are arrays of the caller's framework.
//
// The exchange API's allocator is not used: PyTorch takes its results for foreign memory, which cannot be
// resized and on which record_stream silently does nothing.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "shim.h"

typedef struct Scratch {
  struct Scratch* next;
  void* data;
  PyObject* array;
} Scratch;

static void park(void* /*unused*/) {
  for (;;) pause();
}

// At exit Python ends a daemon thread that wants the GIL, and the library's frames cannot be unwound.
static void take_gil(const Memory* memory) {
  if (!memory->suspended) return;
  pthread_cleanup_push(park, nullptr);
  py.PyEval_RestoreThread(memory->suspended);
  pthread_cleanup_pop(0);
}

static void give_gil(const Memory* memory) {
  if (memory->suspended) py.PyEval_SaveThread();
}

// Puts the pending exception aside until the library has returned.
static void keep_failure(Memory* memory) {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  py.PyErr_Fetch(&type, &value, &traceback);
  py.PyErr_NormalizeException(&type, &value, &traceback);
  py.Py_DecRef(type);
  py.Py_DecRef(traceback);
  py.Py_DecRef(memory->failure);
  memory->failure = value;
}

// Allocators.__missing__ in _framework.py unpacks the key, and answers with a function and its arguments.
static PyObject* new_array(const Framework* framework, const DLTensor* prototype) {
  constexpr int kHead = 3;
  int64_t words[kHead + SORUS_MAX_AXES];
  words[0] = is_gpu(prototype->device) ? prototype->device.device_id : -1;
  words[1] = prototype->dtype.code;
  words[2] = prototype->dtype.bits;
  for (int32_t axis = 0; axis < prototype->ndim; ++axis) words[kHead + axis] = prototype->shape[axis];
  PyObject* key =
      py.PyBytes_FromStringAndSize((const char*)words, (kHead + prototype->ndim) * (ptrdiff_t)sizeof *words);
  if (!key) return nullptr;
  PyObject* allocators = hook(framework, kAllocators);
  // Subscripting a subclass of dict goes through a method, so that is left to the first time.
  PyObject* known = py.PyDict_GetItem(allocators, key);
  PyObject* recipe = known ? retain(known) : py.PyObject_GetItem(allocators, key);
  PyObject* array =
      recipe ? py.PyObject_CallObject(py.PyTuple_GetItem(recipe, 0), py.PyTuple_GetItem(recipe, 1)) : nullptr;
  py.Py_DecRef(recipe);
  py.Py_DecRef(key);
  return array;
}

// On success the caller owns the array and the loan's capsule.
static PyObject* new_borrowed_array(Memory* memory, const DLTensor* prototype, Loan* loan) {
  loan->capsule = nullptr;
  PyObject* array = new_array(memory->framework, prototype);
  if (array && borrow_array(memory->framework, array, loan)) return array;
  keep_failure(memory);
  py.Py_DecRef(loan->capsule);
  py.Py_DecRef(array);
  return nullptr;
}

static SorusTensor* allocate_output(void* context, int32_t index, const DLTensor* prototype) {
  Memory* memory = context;
  Loan* loan = &memory->loans[index];
  take_gil(memory);
  memory->arrays[index] = new_borrowed_array(memory, prototype, loan);
  give_gil(memory);
  if (!memory->arrays[index]) return nullptr;
  // With no deleter, so that a failing call leaves the array to close_memory.
  loan->storage = *loan->tensor;
  loan->storage.deleter = nullptr;
  return &loan->storage;
}

// The framework orders its memory on its current stream, which is the call's.
static void* allocate_scratch(void* context, size_t bytes, DLDevice device, void* /*stream*/) {
  Memory* memory = context;
  int64_t length = bytes == 0 ? 1 : (int64_t)bytes;
  Scratch* scratch = length > 0 ? malloc(sizeof *scratch) : nullptr;
  if (!scratch) return nullptr;
  const DLTensor prototype = {.device = device, .ndim = 1, .dtype = {kDLUInt, 8, 1}, .shape = &length};
  Loan loan;
  take_gil(memory);
  PyObject* array = new_borrowed_array(memory, &prototype, &loan);
  void* data = array ? (char*)loan.tensor->dl_tensor.data + loan.tensor->dl_tensor.byte_offset : nullptr;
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

static void release_scratch(void* context, void* data, DLDevice /*device*/, void* /*stream*/) {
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
  memory->suspended = nullptr;
  memory->failure = nullptr;
  memory->scratch = nullptr;
  for (int i = 0; i < SORUS_MAX_ARGUMENTS; ++i) memory->arrays[i] = nullptr;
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
