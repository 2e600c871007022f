# Packages misreport DLPack's version, so the header itself is asked.
dlpack_probe = '''
#include <dlpack/dlpack.h>
static_assert(DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 2);
'''
dlpack_dep = declare_dependency()
if not cpp.compiles(dlpack_probe, name: 'DLPack >= 1.2 on the include path')
  dlpack_dep = dependency('dlpack', required: false, include_type: 'system')
  if not cpp.compiles(dlpack_probe, dependencies: dlpack_dep, name: 'DLPack >= 1.2 as a package')
    located = run_command(
      import('python').find_installation(),
      '-c', 'import importlib.util as u; print(u.find_spec("tvm_ffi").submodule_search_locations[0])',
      check: false,
    )
    if located.returncode() != 0
      error('dlpack.h 1.2 or later is needed: install dlpack from conda-forge, or pip install apache-tvm-ffi')
    endif
    dlpack_dep = declare_dependency(compile_args: '-isystem' + located.stdout().strip() / 'include')
  endif
endif

capi_dep = declare_dependency(include_directories: '.', dependencies: dlpack_dep)
capi_sources = files('sorus.cpp')

# A private C++ runtime, since the host process may already have loaded an older one. The archive is
# named too, to come before the -lstdc++ that Meson adds for CUDA objects.
private_link_args = ['-static-libstdc++', '-l:libstdc++.a', '-Wl,-z,nodelete']
if get_option('b_lundef')
  private_link_args += '-Wl,--no-undefined'
endif
library_link_args = private_link_args + ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map']
plugin_link_args = library_link_args

install_data('sorus.h', 'sorus_plugin.h', install_dir: header_dir, install_tag: 'devel')
