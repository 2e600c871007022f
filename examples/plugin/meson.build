project(
  'bag',
  'c',
  'cpp',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'cpp_std=c++20', 'cuda_std=c++20', 'warning_level=2'],
)

sorus = dependency('sorus')
# A plugin takes the headers and links nothing of Sorus.
dependencies = [sorus.partial_dependency(compile_args: true, includes: true)]

if add_languages('cuda', required: get_option('cuda'), native: false)
  source = 'bag.cu'
  add_project_arguments('--expt-relaxed-constexpr', '-arch=' + get_option('architecture'), language: 'cuda')
  dependencies += dependency('cuda', modules: ['cudart_static'])
else
  warning('nvcc is not in use, so this plugin runs on the CPU only.')
  source = import('fs').copyfile('bag.cu', 'bag.cpp')
endif

shared_library(
  'sorus_bag',
  source,
  dependencies: dependencies,
  link_language: 'cpp',
  # Its C++ and CUDA runtimes stay private, so they cannot clash with the host program's.
  link_args: ['-l:libstdc++.a', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  install: true,
  install_dir: sorus.get_variable('plugindir'),
)

executable('call', 'call.c', dependencies: sorus)
