#include "cpython.h"

#include <dlfcn.h>

CPython py;

bool find_symbol(void* library, const char* name, void* target) {
  void* address = dlsym(library, name);
  *(void**)target = address;
  return address != nullptr;
}

const char* find_cpython() {
  const struct {
    const char* name;
    void* target;
  } symbols[] = {
#define ENTRY(result, name, parameters) {#name, (void*)&py.name},
      CPYTHON_FUNCTIONS(ENTRY)
#undef ENTRY
          {"_Py_NoneStruct", (void*)&py.none},
      {"PyExc_Exception", (void*)&py.exception},
      {"PyExc_TypeError", (void*)&py.type_error},
  };
  void* process = dlopen(nullptr, RTLD_NOW);
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; ++i) {
    if (!find_symbol(process, symbols[i].name, symbols[i].target)) return symbols[i].name;
  }
  return nullptr;
}
