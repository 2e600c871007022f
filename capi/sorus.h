/* Sorus: tensor operations from run-time plugins, on any framework's DLPack tensors.
 *
 * Plain C99, usable through dlopen and dlsym alone. Every function is thread-safe. Those that can fail
 * return a SorusCode and, if it is not SORUS_OK, fill in `error`, which may be NULL.
 *
 * A struct that starts with `size` may gain fields at its end: zero it and set `size` to its sizeof.
 * The other structs keep their layout until SORUS_ABI_MAJOR changes.
 */
#ifndef SORUS_H
#define SORUS_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SORUS_EXPORT __attribute__((visibility("default")))

/* A program runs with any library of the same major version and at least its minor version. */
#define SORUS_ABI_MAJOR 1
#define SORUS_ABI_MINOR 0

#define SORUS_MAX_AXES 32
#define SORUS_MAX_ARGUMENTS 16 /* each of an operation's inputs, outputs and options */

/* ---- Errors ---- */

typedef enum SorusCode {
  SORUS_OK = 0,
  SORUS_ERROR_VALUE = 1,    /* a wrong shape, layout, device or option */
  SORUS_ERROR_TYPE = 2,     /* a wrong element type, or a missing argument */
  SORUS_ERROR_INDEX = 3,    /* a bad index inside a tensor */
  SORUS_ERROR_MEMORY = 4,   /* out of host or device memory */
  SORUS_ERROR_DEVICE = 5,   /* no such device, or its runtime failed */
  SORUS_ERROR_PLUGIN = 6,   /* no such operation, or a plugin or version that cannot be used */
  SORUS_ERROR_INTERNAL = 7, /* a fault in Sorus or in a plugin */
  /* Compressed indices that break a rule. The position is the SorusRule, the batch, the row and the place. */
  SORUS_ERROR_STRUCTURE = 8
} SorusCode;

/* In the order in which they are checked. */
typedef enum SorusRule {
  SORUS_RULE_START = 0, /* the first pointer is the first index */
  SORUS_RULE_END = 1,   /* the last pointer is just past the entries */
  SORUS_RULE_STEP = 2,  /* a row has from none to all of the columns */
  SORUS_RULE_RANGE = 3, /* each plain index names a column */
  SORUS_RULE_ORDER = 4  /* plain indices strictly increase within a row */
} SorusRule;

#define SORUS_POSITION_AXES 4

typedef struct SorusError {
  int32_t code;
  int32_t position_axes; /* how many entries of `position` are set: 0 but for a fault in a tensor */
  int64_t position[SORUS_POSITION_AXES]; /* where the bad index is, as the message gives it */
  char message[984];                     /* operation, argument, what was expected, what was found */
} SorusError;

/* The release, such as "0.1.0". */
SORUS_EXPORT const char* sorus_version(void);

/* Call this first, with SORUS_ABI_MAJOR and SORUS_ABI_MINOR. */
SORUS_EXPORT int sorus_check_abi(int32_t major, int32_t minor, SorusError* error);

/* ---- Operations and plugins ----
 *
 * The first of these calls loads each libsorus_*.so that lies beside the library or in an absolute
 * folder of SORUS_PLUGIN_PATH. None touches a GPU. What they return lives as long as the process.
 */

enum SorusArgumentFlags {
  SORUS_OPTIONAL = 1, /* an input that may be NULL; an output that is computed only if `needs` names it */
  SORUS_STRIDED = 2   /* used where it lies; without this, a strided tensor passes through scratch */
};

typedef struct SorusArgument {
  const char* name;
  uint32_t flags;
  uint32_t in_place; /* of an output: bit i is set if it may be the identical view of input i */
} SorusArgument;

typedef enum SorusOptionKind {
  SORUS_OPTION_BOOL = 0,   /* `integer` is 0 or 1 */
  SORUS_OPTION_INT = 1,    /* `integer` */
  SORUS_OPTION_REAL = 2,   /* `real` */
  SORUS_OPTION_CHOICE = 3, /* `integer` counts into `choices`, from 0 */
  SORUS_OPTION_INTS = 4    /* `list` has `integer` entries, at most SORUS_MAX_AXES */
} SorusOptionKind;

typedef struct SorusValue {
  int64_t integer;
  double real;
  const int64_t* list;
} SorusValue;

typedef struct SorusOption {
  const char* name;
  int32_t kind;
  int32_t choice_count;
  const char* const* choices;
  SorusValue default_value;
} SorusOption;

enum SorusOperationFlags {
  SORUS_CHECKS_INDICES = 1 /* follows indices that it reads from a tensor; see SorusCall.status */
};

typedef struct SorusOperation {
  size_t size;
  const char* name; /* "tree.forward" */
  const char* summary;
  const SorusArgument* inputs;
  const SorusArgument* outputs;
  const SorusOption* options;
  const int32_t* device_types; /* those with a kernel: kDLCPU, kDLCUDA */
  int32_t input_count;
  int32_t output_count;
  int32_t option_count;
  int32_t device_count;
  uint32_t flags;
  const struct SorusImplementation* implementation; /* see sorus_plugin.h */
} SorusOperation;

typedef struct SorusPluginInfo {
  size_t size;
  const char* name;
  const char* path;
  const char* failure; /* why it did not load, or NULL if it did */
} SorusPluginInfo;

/* If there is no such operation, the error also says why any plugin failed to load. */
SORUS_EXPORT int sorus_find(const char* name, const SorusOperation** operation, SorusError* error);

/* For listing: these count from 0 and return NULL past the end. */
SORUS_EXPORT const SorusOperation* sorus_operation_at(int32_t index);
SORUS_EXPORT const SorusPluginInfo* sorus_plugin_at(int32_t index);

/* Loads the file at `path`, with no search. Loading a file again does nothing. */
SORUS_EXPORT int sorus_load_plugin(const char* path, SorusError* error);

/* ---- Calls ---- */

/* Tensors cross the API in DLPack's versioned struct, for its version and its read-only flag. They are
 * borrowed: Sorus never calls the deleter of one that it is given, so a struct on the stack with a NULL
 * deleter will do. Any strides (NULL means compact) and byte offset are fine; data must be aligned to
 * its element. Pinned memory counts as the CPU's and managed memory as the GPU's. */
typedef DLManagedTensorVersioned SorusTensor;

/* Callbacks run on the calling thread with no lock held. They must not throw or yield, and return NULL to
 * fail. Any may be NULL, and Sorus then uses its own memory; `scratch` and `release` come as a pair. */
typedef struct SorusAllocator {
  size_t size;
  void* context;
  /* A tensor with the device, type and shape of `prototype`, for output `index`. It goes to the caller
   * through SorusCall.outputs; if the call fails, Sorus calls its deleter, unless that is NULL. */
  SorusTensor* (*output)(void* context, int32_t index, const DLTensor* prototype);
  /* Memory aligned to 16 bytes and ordered on `stream`: it is released before the call returns, while
   * work that uses it may still be queued there. */
  void* (*scratch)(void* context, size_t bytes, DLDevice device, void* stream);
  void (*release)(void* context, void* data, DLDevice device, void* stream);
} SorusAllocator;

/* Where deferred calls leave the first bad index that they meet. */
typedef struct SorusStatus SorusStatus;

enum SorusCallFlags {
  SORUS_ONE_BASED = 1, /* indices, and positions in errors, count from 1 */
  /* Axes come last first, as column-major callers see them, in errors and down a COO tensor's indices. */
  SORUS_REVERSED_AXES = 2
};

/* A value of SorusCall.needs that asks for no output. */
#define SORUS_NEEDS_NOTHING 0x80000000u

typedef struct SorusCall {
  size_t size;
  /* In declared order. Optional inputs may be NULL, or left off the end. */
  const SorusTensor* const* inputs;
  /* In declared order; those left off the end are not computed. A tensor given here is overwritten. It
   * must be writable and overlap neither itself nor another argument (columns of one matrix are fine).
   * A NULL is replaced by a new tensor, which the caller owns. Without an allocator its deleter may be
   * called from any thread at any time, even with work still queued or the stream gone.
   * If the call fails, the NULLs are NULL again. Given outputs are untouched if an argument was refused,
   * and hold unspecified values after any other error. */
  SorusTensor** outputs;
  /* In declared order. Entry i is read only if bit i of `options_given` is set. */
  const SorusValue* options;
  int32_t input_count;
  int32_t output_count;
  uint32_t options_given;
  /* Bit i asks for output i; the others are left alone. 0 asks for those that are given or not optional. */
  uint32_t needs;
  uint32_t flags;
  /* A cudaStream_t on the tensors' device; NULL is the legacy default stream. The CPU ignores it. */
  void* stream;
  /* NULL: an operation that checks indices waits until it has, and returns a bad index as its error.
   * Otherwise the call is deferred: it does not wait, makes the outputs that a bad index affects NaN or
   * -1, and leaves the fault here. Graph capture needs this. */
  SorusStatus* status;
  const SorusAllocator* allocator;
} SorusCall;

typedef struct SorusShape {
  DLDataType dtype;
  int32_t ndim; /* -1: the call does not compute this output */
  /* -1, or the axis whose length depends on the data; `shape` then holds its bound. Left NULL, such an
   * output is allocated exactly, after one wait. Given, it must reach the bound, nothing waits, and the
   * operation has another output for the count. */
  int32_t dynamic_axis;
  int64_t shape[SORUS_MAX_AXES];
} SorusShape;

/* Checks the inputs and options and fills in `call->output_count` shapes. `call->outputs` may be NULL. */
SORUS_EXPORT int sorus_infer(const SorusOperation* operation, const SorusCall* call, SorusShape* shapes,
                             SorusError* error);

/* Runs on the tensors' device, and leaves the thread's current device as it was. */
SORUS_EXPORT int sorus_call(const SorusOperation* operation, const SorusCall* call, SorusError* error);

/* A status serves calls on one device. Creating one is allowed during graph capture. */
SORUS_EXPORT int sorus_status_create(DLDevice device, SorusStatus** status, SorusError* error);
/* Returns the fault that has arrived, if any, and clears it. Never waits, and makes no CUDA call. */
SORUS_EXPORT int sorus_status_poll(SorusStatus* status, SorusError* error);
/* Waits for `stream`, then polls. */
SORUS_EXPORT int sorus_status_wait(SorusStatus* status, void* stream, SorusError* error);
/* Its calls must have finished, and graphs that captured them must not run again. NULL is ignored. */
SORUS_EXPORT void sorus_status_destroy(SorusStatus* status);

/* ---- Devices, memory and streams: enough to use a GPU without a CUDA package ---- */

typedef struct SorusDeviceInfo {
  size_t size;
  char name[256];
  int64_t memory_bytes;
  int32_t processors;          /* multiprocessors, or the cores that the process may use */
  int32_t compute_capability;  /* 90 for 9.0; 0 for the CPU */
  int32_t shared_memory_bytes; /* the most that one block can have; 0 for the CPU */
} SorusDeviceInfo;

/* If there is no usable device of this type, `count` is 0 and the error says why. */
SORUS_EXPORT int sorus_device_count(int32_t device_type, int32_t* count, SorusError* error);
SORUS_EXPORT int sorus_device_info(DLDevice device, const SorusDeviceInfo** info, SorusError* error);

/* A compact, uninitialised tensor like a call's new outputs, ready for work on `stream`. It takes its
 * device, type and shape from `prototype`. */
SORUS_EXPORT int sorus_tensor_create(const DLTensor* prototype, void* stream, SorusTensor** tensor,
                                     SorusError* error);

/* Copies between tensors of one shape and type, with any strides, on `stream`, which is the source's if
 * that is on a GPU. A copy from one device to another is complete when this returns. */
SORUS_EXPORT int sorus_copy(SorusTensor* destination, const SorusTensor* source, void* stream,
                            SorusError* error);

/* As the stream to wait for: all of the device's work. */
#define SORUS_ALL_STREAMS ((void*)-1)

SORUS_EXPORT int sorus_synchronize(DLDevice device, void* stream, SorusError* error);
/* The new stream does not wait for the default one. On the CPU it is NULL. */
SORUS_EXPORT int sorus_stream_create(DLDevice device, void** stream, SorusError* error);
SORUS_EXPORT int sorus_stream_destroy(DLDevice device, void* stream, SorusError* error);
/* Makes later work on `waiter` follow what is now queued on `producer`. The host does not wait. */
SORUS_EXPORT int sorus_stream_order(DLDevice device, void* waiter, void* producer, SorusError* error);

/* The bytes of Sorus's own memory in live tensors and scratch, and those plus what it keeps for reuse. */
SORUS_EXPORT int sorus_memory_usage(DLDevice device, int64_t* used, int64_t* reserved, SorusError* error);
/* Waits for the device and gives back the memory that is kept for reuse. */
SORUS_EXPORT int sorus_memory_trim(DLDevice device, SorusError* error);

/* The threads that a CPU call may use, the caller's included: at first SORUS_NUM_THREADS, or else the
 * cores that the process may use. */
SORUS_EXPORT int32_t sorus_num_threads(void);
SORUS_EXPORT int sorus_set_num_threads(int32_t count, SorusError* error);

#ifdef __cplusplus
}
#endif

#endif
