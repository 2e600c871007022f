lib_include = include_directories('.')

sdk_dep = declare_dependency(include_directories: 'sdk', dependencies: capi_dep)
install_subdir('sdk/sorus', install_dir: header_dir, install_tag: 'devel')

core_sources = files(
  'core/arguments.cpp',
  'core/call.cpp',
  'core/copy.cpp',
  'core/cpu_provider.cpp',
  'core/device.cpp',
  'core/loader.cpp',
  'core/overlap.cpp',
  'core/registry.cpp',
  'core/status.cpp',
  'core/tensor.cpp',
  'core/thread_pool.cpp',
)
