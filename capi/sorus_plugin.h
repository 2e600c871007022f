/* The interface between libsorus and its plugins. C++ authors use it through <sorus/sdk.hpp>.
 *
 * A plugin is a shared object that exports sorus_plugin() and links nothing of Sorus. All that it hands
 * to the core must live as long as the process. No exception may leave one of its functions, and
 * sorus_plugin() must not touch a GPU.
 */
#ifndef SORUS_PLUGIN_H
#define SORUS_PLUGIN_H

#include "sorus.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A plugin loads into any core of the same major version and at least its minor version. */
#define SORUS_PLUGIN_ABI_MAJOR 1
#define SORUS_PLUGIN_ABI_MINOR 1

/* A tensor that the core has checked: offset applied, aligned, on the call's device, and compact unless
 * its argument is SORUS_STRIDED. */
typedef struct SorusView {
  void* data;
  const int64_t* shape;
  const int64_t* strides; /* in elements; never NULL, and 0 or compact where an axis has length 1 */
  int64_t count;
  DLDataType dtype;
  int32_t ndim; /* -1: an input that was not given, or an output that is not needed */
} SorusView;

enum SorusFaultState { SORUS_FAULT_CLEAR = 0, SORUS_FAULT_CLAIMED = 1, SORUS_FAULT_WRITTEN = 2 };

/* A bad index, in memory that host and device both reach. The thread that swaps `state` from CLEAR to
 * CLAIMED fills in the rest and then sets WRITTEN. The core puts it into words. */
typedef struct SorusFault {
  uint32_t state;
  uint32_t call_flags;
  const SorusOperation* operation;
  const char* expected; /* a static host string that completes "expected ...", or NULL for a range */
  int32_t input;
  int32_t position_axes;
  int64_t position[SORUS_POSITION_AXES]; /* from 0 */
  int64_t found;                         /* as stored */
  int64_t limit;                         /* of a range: how many valid indices there are */
} SorusFault;

#define SORUS_NOTES 32

typedef struct SorusContext SorusContext;

/* Does items [begin, end). No two tasks of one loop run at once with the same `worker`, which is below
 * SorusContext.threads. */
typedef void (*SorusTask)(void* closure, int64_t begin, int64_t end, int32_t worker);

/* What the core does for a kernel. Call these from the kernel's own thread. */
typedef struct SorusServices {
  size_t size;
  /* Scratch on the call's device and stream, aligned to 16 bytes. */
  int (*allocate)(const SorusContext* context, size_t bytes, void** data, SorusError* error);
  void (*free)(const SorusContext* context, void* data);
  /* Splits [0, count) among the CPU threads, in pieces of at least `grain` items. */
  void (*parallel_for)(const SorusContext* context, int64_t count, int64_t grain, SorusTask task,
                       void* closure);
  /* Waits for the stream and copies from the device to the host. Fails during graph capture. */
  int (*read)(const SorusContext* context, void* host, const void* device, size_t bytes, SorusError* error);
  /* Allocates an output that has a dynamic axis and no buffer, and updates its view. */
  int (*allocate_output)(const SorusContext* context, int32_t index, int64_t length, SorusError* error);
  /* Since 1.1. SORUS_NOTES words that a GPU's kernels can write, and the host read once `settle` returns:
   * quicker than `read`. Fails during graph capture. */
  int (*notes)(const SorusContext* context, int64_t** notes, SorusError* error);
  /* Since 1.1. Waits for the stream and returns any fault as the error, even in a deferred call. The call
   * then ends with no further wait, so a later kernel may report a fault or write notes only if this is
   * called again. Fails during graph capture. */
  int (*settle)(const SorusContext* context, SorusError* error);
} SorusServices;

struct SorusContext {
  size_t size;
  const SorusOperation* operation;
  const SorusView* inputs;
  const SorusValue* options; /* all of them, with defaults filled in */
  uint32_t flags;            /* SorusCallFlags */
  uint32_t needs;            /* bit i: output i is asked for */
  DLDevice device;
  /* The rest is for kernels only. */
  const SorusView* outputs;
  uint32_t unsized; /* bit i: the kernel must call allocate_output for output i */
  int32_t threads;
  void* stream;
  const SorusDeviceInfo* device_info;
  SorusFault* fault; /* where to report a bad index, if the operation is SORUS_CHECKS_INDICES */
  const SorusServices* services;
  int32_t deferred; /* since 1.1: whether the call has a status, and so goes on after a fault */
};

/* Runs with its device current. Messages leave out the operation's name, which the core adds. */
typedef int (*SorusKernel)(const SorusContext* context, SorusError* error);

typedef struct SorusImplementation {
  size_t size;
  /* Checks types, shapes and options without reading data, and sets the shape of each output that these
   * inputs give. It runs before every kernel. The shapes arrive with ndim and dynamic_axis at -1. */
  int (*infer)(const SorusContext* context, SorusShape* shapes, SorusError* error);
  const SorusKernel* kernels; /* one for each of SorusOperation.device_types */
  /* Since 1.1. May be NULL. Puts a fault into words, or returns SORUS_OK to leave that to the core. */
  int (*describe)(const SorusFault* fault, SorusError* error);
} SorusImplementation;

/* Owns the memory and streams of one type of device. Functions that take no `id` run between enter and
 * leave. */
typedef struct SorusProvider {
  size_t size;
  int32_t device_type;
  int (*count)(int32_t* count, SorusError* error);
  int (*describe)(int32_t id, const SorusDeviceInfo** info, SorusError* error);
  /* Makes a device current on this thread, and puts back what was. */
  int (*enter)(int32_t id, void** previous, SorusError* error);
  void (*leave)(int32_t id, void* previous);

  /* Scratch, ordered on a stream. */
  int (*allocate)(int32_t id, size_t bytes, void* stream, void** data, SorusError* error);
  void (*free)(int32_t id, void* data, void* stream);
  /* Memory for tensors. `retire` runs on any thread, outside enter, with work on any stream still queued. */
  int (*allocate_lasting)(int32_t id, size_t bytes, void* stream, void** data, SorusError* error);
  void (*retire)(int32_t id, void* data, size_t bytes);
  int (*usage)(int32_t id, int64_t* used, int64_t* reserved, SorusError* error);
  int (*trim)(int32_t id, SorusError* error);

  /* Between two views of one shape and type on this device. */
  int (*copy)(const SorusView* destination, const SorusView* source, void* stream, SorusError* error);
  /* Between this device and the host or another of its type; complete on return. */
  int (*transfer)(void* destination, const void* source, size_t bytes, void* stream, SorusError* error);

  int (*create_stream)(void** stream, SorusError* error);
  int (*destroy_stream)(void* stream, SorusError* error);
  int (*order_streams)(void* waiter, void* producer, SorusError* error);
  int (*wait)(void* stream, SorusError* error);
  int (*is_capturing)(void* stream, int32_t* capturing, SorusError* error);

  /* A clear record that kernels can write. `release_fault` runs on any thread, outside enter. */
  int (*acquire_fault)(SorusFault** fault, SorusError* error);
  void (*release_fault)(SorusFault* fault);
  /* Since 1.1. The SORUS_NOTES words that come with a record. May be NULL. */
  int64_t* (*notes_of)(SorusFault* fault);
} SorusProvider;

typedef struct SorusPlugin {
  size_t size;
  int32_t abi_major;
  int32_t abi_minor;
  const char* name;
  const SorusOperation* const* operations;
  int32_t operation_count;
  const SorusProvider* provider; /* NULL but for a plugin that brings a type of device */
} SorusPlugin;

SORUS_EXPORT const SorusPlugin* sorus_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
