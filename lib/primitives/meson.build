# What more than one plugin needs, compiled once.
primitives_sources = files('cpu/sort.cpp', 'row_sort.cpp', 'runs.cpp')
if has_cuda
  primitives_sources += files('cuda/network_sort.cu', 'cuda/radix_sort.cu', 'cuda/runs.cu', 'cuda/sort.cu')
endif

primitives = static_library(
  'primitives',
  primitives_sources,
  include_directories: lib_include,
  dependencies: [sdk_dep, cuda_dep],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
