# Other builds only compile it, so that it cannot go stale.
is_fuzzing = '-fsanitize=fuzzer-no-link' in get_option('cpp_args')
build_target(
  'fuzz',
  'edits.cpp',
  'run.cpp',
  target_type: is_fuzzing ? 'executable' : 'static_library',
  link_with: [examples, support],
  link_args: '-fsanitize=fuzzer',
  link_depends: plugins,
  dependencies: test_dep,
  override_options: is_fuzzing ? quick_to_run : quick_to_build,
)
