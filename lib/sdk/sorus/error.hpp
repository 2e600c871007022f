// Errors are thrown inside a binary, and turned into a SorusError by one guard at its boundary.
#pragma once

#include <sorus.h>

#include <concepts>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <string_view>

#include "sorus/dtype.hpp"

namespace sorus {

inline std::string to_text(std::string_view text) { return std::string(text); }

template <class Number>
  requires std::is_arithmetic_v<Number>
std::string to_text(Number number) {
  return std::to_string(number);
}

inline std::string to_text(DLDevice device) {
  switch (static_cast<int32_t>(device.device_type)) {
    case kDLCPU:
      return "cpu";
    case kDLCUDA:
      return "cuda:" + std::to_string(device.device_id);
    default:
      return "device type " + std::to_string(device.device_type);
  }
}

template <class... Parts>
std::string join(const Parts&... parts) {
  return (std::string() + ... + to_text(parts));
}

inline void set_error(SorusError& error, int32_t code, const char* message) noexcept {
  error = {};
  error.code = code;
  std::snprintf(error.message, sizeof error.message, "%s", message);
}

struct Error : std::exception {
  SorusError record;

  explicit Error(const SorusError& error) : record(error) {}
  Error(int32_t code, const std::string& message) { set_error(record, code, message.c_str()); }
  const char* what() const noexcept override { return record.message; }
};

// By convention the parts read "argument: expected this, found that".
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(SorusCode code, const Parts&... parts) {
  throw Error(code, join(parts...));
}

// Calls a C function whose last parameter is a SorusError*, and throws what it reports.
template <class Function, class... Arguments>
void checked(Function function, Arguments... arguments) {
  SorusError error;
  if (function(arguments..., &error) != SORUS_OK) throw Error(error);
}

template <class Body>
int guard(SorusError* error, Body&& body) noexcept {
  const auto report = [error](int32_t code, const char* message) {
    if (error) set_error(*error, code, message);
    return code;
  };
  try {
    body();
    return SORUS_OK;
  } catch (const Error& thrown) {
    if (error) *error = thrown.record;
    return thrown.record.code;
  } catch (const std::bad_alloc&) {
    return report(SORUS_ERROR_MEMORY, "out of host memory");
  } catch (const std::exception& thrown) {
    return report(SORUS_ERROR_INTERNAL, thrown.what());
  } catch (...) {
    return report(SORUS_ERROR_INTERNAL, "an unknown exception was thrown");
  }
}

// Turns a function that throws into one of the C kind, with a SorusError* after its own parameters.
template <auto Function>
struct Guarded;

template <class... Arguments, void (*Function)(Arguments...)>
struct Guarded<Function> {
  static int call(Arguments... arguments, SorusError* error) noexcept {
    return guard(error, [&] { Function(arguments...); });
  }
};

template <auto Function>
constexpr auto guarded = &Guarded<Function>::call;

}  // namespace sorus
