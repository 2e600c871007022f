# In folders of their own, so that the library does not find them by itself.
fixture_plugins = [
  shared_module(
    'sorus_probe',
    'probe.cpp',
    dependencies: sdk_dep,
    link_args: plugin_link_args,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: 'optimization=1',
  ),
  shared_module(
    'sorus_rows',
    'rows.cpp',
    include_directories: lib_include,
    dependencies: [sdk_dep, cuda_dep],
    link_with: primitives,
    link_language: 'cpp',
    link_args: plugin_link_args,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: 'optimization=0',
  ),
]
subdir('broken')
