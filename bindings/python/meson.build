python_shim_sources = files(
  'shim/borrow.c',
  'shim/builtins.c',
  'shim/call.c',
  'shim/cpython.c',
  'shim/lanes.c',
  'shim/memory.c',
  'shim/share.c',
)

if get_option('python')
  install_subdir(
    'sorus',
    install_dir: python.get_install_dir(),
    exclude_directories: ['__pycache__', 'torch/__pycache__'],
    install_tag: 'python-runtime',
  )

  # sorus.h includes dlpack.h, so the wheel takes that and its licence from the build requirement.
  dlpack_files = run_command(
    python,
    '-c', '''
from importlib.metadata import files
for file in files("apache-tvm-ffi"):
    if file.as_posix() == "tvm_ffi/include/dlpack/dlpack.h" or file.match("*.dist-info/licenses/LICENSE"):
        print(file.locate())
''',
    check: false,
  ).stdout().splitlines()
  if dlpack_files.length() > 0
    install_data(dlpack_files, install_dir: header_dir / 'dlpack', install_tag: 'devel')
  else
    warning('apache-tvm-ffi is not installed, so the headers in this wheel lack dlpack.h.')
  endif
endif
