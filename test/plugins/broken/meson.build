foreach fault : ['newer_abi', 'newer_minor', 'no_entry', 'duplicate', 'no_kernel', 'no_start']
  fixture_plugins += shared_module('sorus_' + fault, 'broken.c', c_args: '-D' + fault, dependencies: capi_dep)
endforeach
