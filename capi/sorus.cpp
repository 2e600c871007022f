// The entry points of libsorus.so: each guards against NULL and exceptions, and hands on to the core.
#include <sorus.h>

#include <cstring>

#include "core/call.hpp"
#include "core/copy.hpp"
#include "core/device.hpp"
#include "core/registry.hpp"
#include "core/status.hpp"
#include "core/thread_pool.hpp"

namespace {

namespace core = sorus::core;
using core::ActiveDevice;
using sorus::checked;
using sorus::fail;
using sorus::guard;

template <class T>
T& given(T* pointer, const char* name) {
  if (!pointer) fail(SORUS_ERROR_VALUE, name, ": expected a pointer, found NULL");
  return *pointer;
}

// Like guard, with the operation's name before the message.
template <class Body>
int guard_operation(const SorusOperation* operation, SorusError* error, Body body) {
  const int code = guard(error, [&] { body(given(operation, "operation")); });
  if (code == SORUS_OK || !error || !operation) return code;
  const size_t name_length = std::strlen(operation->name);
  const bool named = std::strncmp(error->message, operation->name, name_length) == 0 &&
                     error->message[name_length] == ':';  // as a fault record's message is
  if (!named) {
    const SorusError bare = *error;
    std::snprintf(error->message, sizeof error->message, "%.80s: %.900s", operation->name, bare.message);
  }
  return code;
}

template <class Body>
int guard_device(DLDevice device, SorusError* error, Body body) {
  return guard(error, [&] { body(ActiveDevice(device)); });
}

}  // namespace

const char* sorus_version() { return SORUS_VERSION; }

int sorus_check_abi(int32_t major, int32_t minor, SorusError* error) {
  return guard(error, [&] {
    if (major == SORUS_ABI_MAJOR && minor <= SORUS_ABI_MINOR) return;
    fail(SORUS_ERROR_PLUGIN, "the program needs ABI version ", major, ".", minor, ", but libsorus ",
         SORUS_VERSION, " has ", SORUS_ABI_MAJOR, ".", SORUS_ABI_MINOR);
  });
}

int sorus_find(const char* name, const SorusOperation** operation, SorusError* error) {
  return guard(error, [&] {
    given(operation, "operation") = nullptr;
    *operation = &core::find_operation(&given(name, "name"));
  });
}

const SorusOperation* sorus_operation_at(int32_t index) {
  const SorusOperation* operation = nullptr;
  guard(nullptr, [&] { operation = core::operation_at(index); });
  return operation;
}

const SorusPluginInfo* sorus_plugin_at(int32_t index) {
  const SorusPluginInfo* plugin = nullptr;
  guard(nullptr, [&] { plugin = core::plugin_at(index); });
  return plugin;
}

int sorus_load_plugin(const char* path, SorusError* error) {
  return guard(error, [&] { core::load_plugin(&given(path, "path")); });
}

int sorus_infer(const SorusOperation* operation, const SorusCall* call, SorusShape* shapes,
                SorusError* error) {
  return guard_operation(operation, error, [&](const SorusOperation& known) {
    core::infer(known, given(call, "call"), &given(shapes, "shapes"));
  });
}

int sorus_call(const SorusOperation* operation, const SorusCall* call, SorusError* error) {
  return guard_operation(operation, error,
                         [&](const SorusOperation& known) { core::run(known, given(call, "call")); });
}

int sorus_status_create(DLDevice device, SorusStatus** status, SorusError* error) {
  return guard(error, [&] {
    given(status, "status") = nullptr;
    *status = new SorusStatus(ActiveDevice(device));
  });
}

int sorus_status_poll(SorusStatus* status, SorusError* error) {
  return guard(error, [&] { given(status, "status").poll(); });
}

int sorus_status_wait(SorusStatus* status, void* stream, SorusError* error) {
  const int code = status ? sorus_synchronize(status->device, stream, error) : SORUS_OK;
  return code != SORUS_OK ? code : sorus_status_poll(status, error);
}

void sorus_status_destroy(SorusStatus* status) { delete status; }

int sorus_device_count(int32_t device_type, int32_t* count, SorusError* error) {
  return guard(error, [&] {
    given(count, "count") = 0;
    checked(core::find_provider(device_type).count, count);
  });
}

int sorus_device_info(DLDevice device, const SorusDeviceInfo** info, SorusError* error) {
  return guard(error, [&] {
    checked(core::find_provider(device.device_type).describe, device.device_id, &given(info, "info"));
  });
}

int sorus_tensor_create(const DLTensor* prototype, void* stream, SorusTensor** tensor, SorusError* error) {
  return guard(error, [&] {
    given(tensor, "tensor") = nullptr;
    const DLDevice device = given(prototype, "prototype").device;
    if (device.device_type != core::executing_device(device).device_type) {
      fail(SORUS_ERROR_VALUE, "prototype: expected plain host or device memory, found ", device);
    }
    *tensor = ActiveDevice(device).create_tensor(*prototype, "prototype", stream);
  });
}

int sorus_copy(SorusTensor* destination, const SorusTensor* source, void* stream, SorusError* error) {
  return guard(
      error, [&] { core::copy_tensor(given(destination, "destination"), given(source, "source"), stream); });
}

int sorus_synchronize(DLDevice device, void* stream, SorusError* error) {
  return guard_device(device, error, [&](const ActiveDevice& active) {
    if (stream != SORUS_ALL_STREAMS) active.require_not_capturing(stream, "synchronise after it");
    checked(active->wait, stream);
  });
}

int sorus_stream_create(DLDevice device, void** stream, SorusError* error) {
  return guard_device(device, error, [&](const ActiveDevice& active) {
    checked(active->create_stream, &given(stream, "stream"));
  });
}

int sorus_stream_destroy(DLDevice device, void* stream, SorusError* error) {
  return guard_device(device, error,
                      [&](const ActiveDevice& active) { checked(active->destroy_stream, stream); });
}

int sorus_stream_order(DLDevice device, void* waiter, void* producer, SorusError* error) {
  return guard_device(device, error,
                      [&](const ActiveDevice& active) { checked(active->order_streams, waiter, producer); });
}

int sorus_memory_usage(DLDevice device, int64_t* used, int64_t* reserved, SorusError* error) {
  return guard_device(device, error, [&](const ActiveDevice& active) {
    checked(active->usage, active.id(), &given(used, "used"), &given(reserved, "reserved"));
  });
}

int sorus_memory_trim(DLDevice device, SorusError* error) {
  return guard_device(device, error, [&](const ActiveDevice& active) { checked(active->trim, active.id()); });
}

int32_t sorus_num_threads() { return core::thread_count(); }

int sorus_set_num_threads(int32_t count, SorusError* error) {
  return guard(error, [&] { core::set_thread_count(count); });
}
