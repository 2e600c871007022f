# It uses the header alone, and finds the library at run time.
forest = executable(
  'forest',
  'forest.c',
  dependencies: [capi_dep, dependency('dl'), meson.get_compiler('c').find_library('m')],
  override_options: 'c_std=c99',
)
foreach device : ['cpu', 'cuda']
  test('example-c-' + device, forest, args: [libsorus, device], suite: device, depends: plugins)
endforeach
