// The two builtins that run an operation. Both return a tuple with an entry for each declared output.
//
//   run(operation, options, needs, deferred, outputs, *inputs)
//   run_exported(hooks, stream, operation, options, needs, deferred, outputs, *inputs)
//
// `operation` is an address and `needs` is SorusCall.needs. `options` and `outputs` are None or tuples in
// declared order, with None for what is not given. `run` takes arrays, and `run_exported` capsules.
#include "shim.h"

enum Argument { kOperation, kOptions, kNeeds, kDeferred, kOutputs, kFirstInput };

// The items of the tuple that each builtin is bound to.
enum Bound { kRaiseError, kHooksByType, kRunWithCare };

// A CPU call on fewer elements than this is over sooner than another thread would hand the GIL back.
constexpr int kElementsWorthReleasingGil = 2048;

typedef struct Request {
  const SorusOperation* operation;
  PyObject* const* arguments;
  Framework framework;
  DLDevice device;
  void* stream;
  int32_t input_count;
  int32_t array_count;  // the inputs, then the declared outputs
  int32_t loan_count;
  PyObject* arrays[2 * SORUS_MAX_ARGUMENTS];  // NULL where there is none
  SorusTensor* tensors[2 * SORUS_MAX_ARGUMENTS];
  Loan loans[2 * SORUS_MAX_ARGUMENTS];
} Request;

typedef struct Options {
  SorusValue values[SORUS_MAX_ARGUMENTS];
  int64_t lists[SORUS_MAX_ARGUMENTS][SORUS_MAX_AXES];
} Options;

// The length of a tuple or of None, or -1 if it is anything else or longer than `limit`.
static ptrdiff_t bounded_length(PyObject* tuple, ptrdiff_t limit) {
  const ptrdiff_t length = tuple == py.none ? 0 : py.PyTuple_Size(tuple);
  if (length <= limit) return length;
  raise_type_error("more values than the operation takes");
  return -1;
}

static bool open_request(Request* request, PyObject* const* arguments, ptrdiff_t count) {
  if (count < kFirstInput || count > kFirstInput + SORUS_MAX_ARGUMENTS) {
    return raise_type_error("wrong number of arguments") != nullptr;
  }
  request->operation = py.PyLong_AsVoidPtr(arguments[kOperation]);
  if (!request->operation) return raise_type_error("expected the address of an operation") != nullptr;
  const ptrdiff_t given = bounded_length(arguments[kOutputs], request->operation->output_count);
  if (given < 0) return false;
  request->arguments = arguments;
  request->input_count = (int32_t)(count - kFirstInput);
  request->array_count = request->input_count + request->operation->output_count;
  request->loan_count = 0;
  for (int32_t i = 0; i < request->array_count; ++i) {
    const int32_t output = i - request->input_count;
    PyObject* array = output < 0       ? arguments[kFirstInput + i]
                      : output < given ? py.PyTuple_GetItem(arguments[kOutputs], output)
                                       : py.none;
    request->arrays[i] = array == py.none ? nullptr : array;
    request->tensors[i] = nullptr;
  }
  return true;
}

static void close_request(Request* request) {
  for (int32_t i = 0; i < request->loan_count; ++i) py.Py_DecRef(request->loans[i].capsule);
}

// The device that the library will choose: the first tensor's, but managed memory suits any GPU.
static DLDevice find_device(const Request* request) {
  DLDevice chosen = {kDLCPU, 0};
  for (int32_t i = 0; i < request->loan_count; ++i) {
    const SorusTensor* tensor = request->loans[i].tensor;
    if (tensor->version.major != DLPACK_MAJOR_VERSION || !is_gpu(tensor->dl_tensor.device)) break;
    if (tensor->dl_tensor.device.device_type == kDLCUDA) return tensor->dl_tensor.device;
    if (i == 0) chosen = (DLDevice){kDLCUDA, tensor->dl_tensor.device.device_id};
  }
  return chosen;
}

static bool read_options(const Request* request, Options* options, SorusCall* call) {
  PyObject* tuple = request->arguments[kOptions];
  const ptrdiff_t count = bounded_length(tuple, request->operation->option_count);
  for (ptrdiff_t i = 0; i < count; ++i) {
    PyObject* item = py.PyTuple_GetItem(tuple, i);
    if (item == py.none) continue;
    SorusValue* value = &options->values[i];
    *value = (SorusValue){.list = options->lists[i]};
    const int32_t kind = request->operation->options[i].kind;
    if (kind == SORUS_OPTION_REAL) {
      value->real = py.PyFloat_AsDouble(item);
    } else if (kind == SORUS_OPTION_INTS) {
      value->integer = bounded_length(item, SORUS_MAX_AXES);
      for (ptrdiff_t j = 0; j < value->integer && !py.PyErr_Occurred(); ++j) {
        options->lists[i][j] = py.PyLong_AsLongLong(py.PyTuple_GetItem(item, j));
      }
    } else {
      value->integer = py.PyLong_AsLongLong(item);
    }
    if (py.PyErr_Occurred()) return false;
    call->options_given |= 1U << i;
  }
  call->options = options->values;
  return count >= 0;
}

static bool may_take_long(const Request* request) {
  if (is_gpu(request->device)) return true;
  double total = 0;
  for (int32_t i = 0; i < request->loan_count; ++i) {
    const SorusTensor* tensor = request->loans[i].tensor;
    const DLTensor* view = &tensor->dl_tensor;
    if (tensor->version.major != DLPACK_MAJOR_VERSION || view->ndim > SORUS_MAX_AXES) return false;
    double elements = 1;
    for (int32_t axis = 0; view->shape && axis < view->ndim; ++axis) elements *= (double)view->shape[axis];
    total += elements;
  }
  return total >= kElementsWorthReleasingGil;
}

static PyObject* raise_error(PyObject* bound, SorusError* error, PyObject* cause) {
  PyObject* address = py.PyLong_FromVoidPtr(error);
  if (!address) return nullptr;
  PyObject* const arguments[] = {address, cause ? cause : py.none};
  py.Py_DecRef(call_with(py.PyTuple_GetItem(bound, kRaiseError), arguments, 2));
  py.Py_DecRef(address);
  return nullptr;
}

// Raises the fault that an earlier deferred call left on this stream, and finds the status for this call.
static bool prepare_status(PyObject* bound, const Request* request, Lane** lane, SorusCall* call) {
  const int deferred = py.PyObject_IsTrue(request->arguments[kDeferred]);
  if (deferred < 0) return false;
  *lane = find_lane(request->device, request->stream);
  SorusStatus* status = *lane ? (*lane)->status : nullptr;
  SorusError error;
  if (status) {
    if (library.status_poll(status, &error) != SORUS_OK)
      return raise_error(bound, &error, nullptr) != nullptr;
  } else if (deferred) {
    if (library.status_create(request->device, &status, &error) != SORUS_OK) {
      return raise_error(bound, &error, nullptr) != nullptr;
    }
    if (!*lane) *lane = add_lane(request->device, request->stream);
    if (!*lane) return py.PyErr_NoMemory() != nullptr;
    (*lane)->status = status;
  }
  call->status = deferred ? status : nullptr;
  return true;
}

static bool is_needed(const SorusCall* call, int32_t index) {
  return call->needs == 0 || (call->needs >> index & 1U) != 0;
}

// Done before the call, since one that fails may have written too.
static bool mark_written(const Request* request, const SorusCall* call) {
  PyObject* mark = hook(&request->framework, kMarkWritten);
  for (int32_t i = 0; mark && i < call->output_count; ++i) {
    PyObject* given = request->arrays[request->input_count + i];
    if (!given || !is_needed(call, i)) continue;
    PyObject* result = call_one(mark, given);
    if (!result) return false;
    py.Py_DecRef(result);
  }
  return true;
}

static PyObject* adopt(const Framework* framework, SorusTensor* tensor) {
  PyObject* owner = own_tensor(tensor);
  PyObject* array = owner ? call_one(hook(framework, kAdopt), owner) : nullptr;
  py.Py_DecRef(owner);
  return array;
}

static PyObject* collect_results(const Request* request, const SorusCall* call, const Memory* memory) {
  PyObject* results = py.PyTuple_New(call->output_count);
  for (int32_t i = 0; i < call->output_count; ++i) {
    PyObject* given = request->arrays[request->input_count + i];
    SorusTensor* unowned = given || memory->arrays[i] ? nullptr : call->outputs[i];
    if (!results) {
      if (unowned) unowned->deleter(unowned);
      continue;
    }
    PyObject* result = unowned                       ? adopt(&request->framework, unowned)
                       : memory->arrays[i]           ? retain(memory->arrays[i])
                       : given && is_needed(call, i) ? retain(given)
                                                     : retain(py.none);
    if (result) {
      py.PyTuple_SetItem(results, i, result);
    } else {
      py.Py_DecRef(results);
      results = nullptr;
    }
  }
  return results;
}

static PyObject* execute(PyObject* bound, Request* request, bool takes_arrays) {
  SorusCall call = {
      .size = sizeof call,
      .inputs = (const SorusTensor* const*)request->tensors,
      .outputs = request->tensors + request->input_count,
      .input_count = request->input_count,
      .output_count = request->operation->output_count,
      .needs = (uint32_t)py.PyLong_AsLongLong(request->arguments[kNeeds]),
      .stream = request->stream,
  };
  Options options;
  Lane* lane = nullptr;
  if (py.PyErr_Occurred() || !read_options(request, &options, &call) ||
      !prepare_status(bound, request, &lane, &call) || (takes_arrays && !mark_written(request, &call))) {
    return nullptr;
  }

  Memory memory;
  const SorusAllocator allocator = open_memory(&memory, &request->framework, request->device);
  call.allocator = &allocator;
  SorusError error;
  if (may_take_long(request)) memory.suspended = py.PyEval_SaveThread();
  const int code = library.call(request->operation, &call, &error);
  if (memory.suspended) py.PyEval_RestoreThread(memory.suspended);

  // synchronize() waits for the devices that have a lane.
  if (code == SORUS_OK && !lane && !find_lane(request->device, request->stream)) {
    add_lane(request->device, request->stream);
  }
  PyObject* results = code == SORUS_OK ? collect_results(request, &call, &memory)
                                       : raise_error(bound, &error, memory.failure);
  close_memory(&memory);
  return results;
}

// Fails, perhaps with no exception, unless all the arrays are ordinary ones of one known framework.
static bool borrow_arrays(Request* request, PyObject* hooks_by_type) {
  request->framework.hooks = nullptr;
  const PyObject* previous_type = nullptr;
  for (int32_t i = 0; i < request->array_count; ++i) {
    if (!request->arrays[i]) continue;
    PyObject* type = py.PyObject_Type(request->arrays[i]);
    py.Py_DecRef(type);  // The array holds it.
    PyObject* hooks =
        type == previous_type ? request->framework.hooks : py.PyDict_GetItem(hooks_by_type, type);
    if (!hooks) return false;
    if (!request->framework.hooks) request->framework = framework_from(hooks);
    if (hooks != request->framework.hooks) return false;
    previous_type = type;
    Loan* loan = &request->loans[request->loan_count++];
    if (!borrow_ordinary_array(&request->framework, request->arrays[i], i >= request->input_count, loan)) {
      return false;
    }
    request->tensors[i] = loan->tensor;
  }
  if (!request->framework.hooks) return false;
  request->device = find_device(request);
  return find_current_stream(&request->framework, request->device, &request->stream);
}

// The careful route meets any exception again, and knows which argument to blame.
static PyObject* run_with_care(PyObject* bound, PyObject* const* arguments, ptrdiff_t count) {
  if (py.PyErr_Occurred() && !py.PyErr_ExceptionMatches(*py.exception)) return nullptr;
  py.PyErr_Clear();
  return call_with(py.PyTuple_GetItem(bound, kRunWithCare), arguments, (size_t)count);
}

PyObject* run(PyObject* self, PyObject* const* arguments, ptrdiff_t count) {
  Request request;
  if (!open_request(&request, arguments, count)) return nullptr;
  PyObject* results = borrow_arrays(&request, py.PyTuple_GetItem(self, kHooksByType))
                          ? execute(self, &request, true)
                          : run_with_care(self, arguments, count);
  close_request(&request);
  return results;
}

static bool borrow_capsules(Request* request) {
  for (int32_t i = 0; i < request->array_count; ++i) {
    if (!request->arrays[i]) continue;
    Loan* loan = &request->loans[request->loan_count++];
    if (!borrow_capsule(request->arrays[i], loan)) return false;
    request->tensors[i] = loan->tensor;
  }
  request->device = find_device(request);
  return true;
}

PyObject* run_exported(PyObject* self, PyObject* const* arguments, ptrdiff_t count) {
  Request request;
  if (!open_request(&request, arguments + 2, count - 2)) return nullptr;
  request.framework = framework_from(arguments[0]);
  request.stream = py.PyLong_AsVoidPtr(arguments[1]);
  PyObject* results =
      !py.PyErr_Occurred() && borrow_capsules(&request) ? execute(self, &request, false) : nullptr;
  close_request(&request);
  return results;
}
