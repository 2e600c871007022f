# What does not depend on the kind, or takes it as data, compiled once for both the tree and the fern plugin.
hinge_tools_sources = files(
  'cpu/sparse.cpp',
  'inspect/cpu.cpp',
  'inspect/operations.cpp',
  'setup/consistency.cpp',
  'setup/greedy.cpp',
  'setup/host_tensor.cpp',
  'setup/medians.cpp',
  'setup/operations.cpp',
  'sparse_shapes.cpp',
)
if has_cuda
  hinge_tools_sources += files('cuda/cells.cu', 'cuda/ordered.cu', 'inspect/cuda.cu')
endif

hinge_tools = static_library(
  'hinge_tools',
  hinge_tools_sources,
  include_directories: lib_include,
  dependencies: [sdk_dep, cuda_dep],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
