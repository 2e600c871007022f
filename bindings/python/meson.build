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
  # Sources in purelib and libraries in libdir give one wheel for every version of Python.
  import('python').find_installation(pure: true).install_sources(
    'sorus/__init__.py',
    'sorus/_abi.py',
    'sorus/_coo.py',
    'sorus/_devices.py',
    'sorus/_dispatch.py',
    'sorus/_errors.py',
    'sorus/_framework.py',
    'sorus/_frameworks.py',
    'sorus/_hinge.py',
    'sorus/_hinge_gradients.py',
    'sorus/_hinge_tools.py',
    'sorus/_library.py',
    'sorus/_operations.py',
    'sorus/_sort.py',
    'sorus/_sparse.py',
    'sorus/_sparse_converters.py',
    'sorus/_tensor.py',
    'sorus/points.py',
    'sorus/py.typed',
    'sorus/sparse.py',
    subdir: 'sorus',
  )
endif
