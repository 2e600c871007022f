// The few parts of CPython that the shim uses, none of which shows an object's layout. They are looked up in
// the running interpreter, so one binary serves every version and builds without Python's headers.
#ifndef SORUS_PYTHON_CPYTHON_H
#define SORUS_PYTHON_CPYTHON_H

#include <stddef.h>

typedef struct PyObject PyObject;
typedef struct PyThreadState PyThreadState;

typedef PyObject* Builtin(PyObject* self, PyObject* const* arguments, ptrdiff_t count);

typedef struct PyMethodDef {
  const char* name;
  Builtin* function;
  int flags;
  const char* doc;
} PyMethodDef;

constexpr int kFastCall = 0x80;

#define CPYTHON_FUNCTIONS(X)                                                              \
  X(void, Py_IncRef, (PyObject*))                                                         \
  X(void, Py_DecRef, (PyObject*))                                                         \
  X(PyObject*, PyBytes_FromStringAndSize, (const char*, ptrdiff_t))                       \
  X(PyObject*, PyCFunction_NewEx, (PyMethodDef*, PyObject*, PyObject*))                   \
  X(PyObject*, PyCapsule_New, (void*, const char*, void (*)(PyObject*)))                  \
  X(void*, PyCapsule_GetPointer, (PyObject*, const char*))                                \
  X(int, PyCapsule_IsValid, (PyObject*, const char*))                                     \
  X(PyObject*, PyDict_GetItem, (PyObject*, PyObject*))                                    \
  X(void, PyErr_Clear, (void))                                                            \
  X(int, PyErr_ExceptionMatches, (PyObject*))                                             \
  X(void, PyErr_Fetch, (PyObject**, PyObject**, PyObject**))                              \
  X(PyObject*, PyErr_NoMemory, (void))                                                    \
  X(void, PyErr_NormalizeException, (PyObject**, PyObject**, PyObject**))                 \
  X(PyObject*, PyErr_Occurred, (void))                                                    \
  X(void, PyErr_SetString, (PyObject*, const char*))                                      \
  X(void, PyEval_RestoreThread, (PyThreadState*))                                         \
  X(PyThreadState*, PyEval_SaveThread, (void))                                            \
  X(double, PyFloat_AsDouble, (PyObject*))                                                \
  X(long long, PyLong_AsLongLong, (PyObject*))                                            \
  X(void*, PyLong_AsVoidPtr, (PyObject*))                                                 \
  X(PyObject*, PyLong_FromLongLong, (long long))                                          \
  X(PyObject*, PyLong_FromVoidPtr, (void*))                                               \
  X(PyObject*, PyObject_CallObject, (PyObject*, PyObject*))                               \
  X(PyObject*, PyObject_GetItem, (PyObject*, PyObject*))                                  \
  X(int, PyObject_IsTrue, (PyObject*))                                                    \
  X(PyObject*, PyObject_Type, (PyObject*))                                                \
  X(PyObject*, PyObject_VectorcallDict, (PyObject*, PyObject* const*, size_t, PyObject*)) \
  X(PyObject*, PyTuple_GetItem, (PyObject*, ptrdiff_t))                                   \
  X(PyObject*, PyTuple_New, (ptrdiff_t))                                                  \
  X(int, PyTuple_SetItem, (PyObject*, ptrdiff_t, PyObject*))                              \
  X(ptrdiff_t, PyTuple_Size, (PyObject*))

typedef struct CPython {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration
#define DECLARE(result, name, parameters) result(*name) parameters;
  CPYTHON_FUNCTIONS(DECLARE)
#undef DECLARE
  PyObject* none;
  PyObject** exception;
  PyObject** type_error;
} CPython;

extern CPython py;

// Fills in `py`. Returns the name of a symbol that is missing, or NULL.
const char* find_cpython();

// Stores the address of `name` in the pointer at `target`. Returns whether there is one.
bool find_symbol(void* library, const char* name, void* target);

static inline PyObject* retain(PyObject* object) {
  py.Py_IncRef(object);
  return object;
}

static inline PyObject* call_with(PyObject* function, PyObject* const* arguments, size_t count) {
  return py.PyObject_VectorcallDict(function, arguments, count, nullptr);
}

static inline PyObject* call_one(PyObject* function, PyObject* argument) {
  return call_with(function, &argument, 1);
}

static inline PyObject* raise_type_error(const char* message) {
  py.PyErr_SetString(*py.type_error, message);
  return nullptr;
}

#endif
