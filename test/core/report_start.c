/* Says what a new process sees: report_start LIBRARY OPERATION [FOLDER]. It moves to FOLDER between
 * opening the library and its first call. */
#include <dlfcn.h>
#include <sorus.h>
#include <stdio.h>
#include <unistd.h>

#define FUNCTION(name) ((__typeof__(name)*)dlsym(library, #name))

int main(int argc, char** argv) {
  void* library = argc >= 3 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  if (library == nullptr || (argc > 3 && chdir(argv[3]) != 0)) return 2;

  for (int i = 0; FUNCTION(sorus_plugin_at)(i) != nullptr; ++i) {
    const SorusPluginInfo* plugin = FUNCTION(sorus_plugin_at)(i);
    printf("%s %s\n", plugin->failure == nullptr ? "loaded" : "failed", plugin->name);
  }
  const SorusOperation* operation = nullptr;
  SorusError error;
  const int code = FUNCTION(sorus_find)(argv[2], &operation, &error);
  printf("%s\n", code == SORUS_OK ? "found" : error.message);
  printf("threads %d\n", FUNCTION(sorus_num_threads)());
  printf("driver %s\n", dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == nullptr ? "untouched" : "loaded");
  return dlclose(library);
}
