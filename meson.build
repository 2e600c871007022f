project(
  'sorus',
  'c',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.12',
  default_options: [
    'buildtype=release',
    'b_ndebug=if-release',
    'c_std=c23',
    'cpp_std=c++23',
    'cuda_std=c++20', # nvcc's newest, so the headers that it reads keep to it
    'libdir=lib',
    'warning_level=2',
  ],
)

cpp = meson.get_compiler('cpp')
oldest = {'gcc': '16', 'clang': '22'}.get(cpp.get_id(), '0')
assert(cpp.version().version_compare('>=' + oldest), 'Sorus needs GCC 16 or Clang 22, or later.')

header_dir = get_option('includedir')
if get_option('python')
  # Sources in purelib and libraries in libdir give one wheel for every version of Python.
  python = import('python').find_installation(pure: true)
  header_dir = python.get_install_dir() / 'sorus/include'
endif

subdir('capi')
subdir('lib')
subdir('plugins')
subdir('lib/primitives')
subdir('lib/hinge')
subdir('bindings/python')

# The shared objects are all defined here, so that they lie side by side in the build folder. None is a
# shared_module, which a wheel would take for a Python extension.
libsorus = shared_library(
  'sorus',
  capi_sources + core_sources,
  cpp_args: '-DSORUS_VERSION="@0@"'.format(meson.project_version()),
  include_directories: lib_include,
  dependencies: [sdk_dep, dependency('threads'), dependency('dl')],
  link_args: library_link_args,
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
)
sorus_dep = declare_dependency(link_with: libsorus, dependencies: capi_dep)

if not get_option('python')
  import('pkgconfig').generate(
    libsorus,
    name: 'Sorus',
    filebase: 'sorus',
    description: 'Fast irregular tensor operations, on the CPU and CUDA, through DLPack',
    libraries: dlpack_dep,
    variables: {'plugindir': '${libdir}'},
  )
endif

plugins = []
foreach name, sources : plugin_sources
  plugins += shared_library(
    'sorus_' + name,
    sources,
    include_directories: lib_include,
    dependencies: [sdk_dep, cuda_dep],
    link_with: [name in ['tree', 'fern'] ? hinge_tools : [], name in plugins_with_primitives ? primitives : []],
    link_args: plugin_link_args,
    link_language: 'cpp', # nvcc's host compiler may have an older C++ library
    gnu_symbol_visibility: 'inlineshidden',
    install: true,
  )
endforeach

shared_library(
  'sorus-python',
  python_shim_sources,
  dependencies: [capi_dep, dependency('threads'), dependency('dl')],
  gnu_symbol_visibility: 'hidden',
  install: true,
)

doctest_dep = dependency('doctest', required: get_option('tests'), include_type: 'system')
if doctest_dep.found()
  subdir('test')
  subdir('examples/c')
  subdir('bindings/julia/test')
endif

summary('CUDA', has_cuda ? cuda_architectures : 'NO: this build runs on the CPU only', list_sep: ', ')
