# Every program takes doctest's options (-tc=, -ts=), --device=cpu|cuda and --reduced.
test_dep = declare_dependency(
  include_directories: '.',
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  # So that a build folder also runs on a host with an older C++ library.
  link_args: ['-static-libstdc++', '-static-libgcc'],
  dependencies: [sorus_dep, dependency('threads'), dependency('dl')],
)

# Oracles and conversions set the tests' run time, and the rest their build time.
quick_to_run = ['optimization=2', 'debug=false']
quick_to_build = ['optimization=0', 'debug=false']

support = static_library(
  'test_support',
  'support/array.cpp',
  'support/call.cpp',
  'support/elements.cpp',
  'support/expected.cpp',
  'support/outcome.cpp',
  'hinge/forest.cpp',
  'hinge/oracle.cpp',
  'hinge/problem.cpp',
  'hinge/sparse_result.cpp',
  'sort/oracle.cpp',
  'sort/trial.cpp',
  'sparse/operand.cpp',
  'sparse/oracle.cpp',
  'points/oracle.cpp',
  dependencies: test_dep,
  override_options: quick_to_run,
)
examples = static_library(
  'test_examples',
  'faults/contents.cpp',
  'faults/example.cpp',
  'faults/search.cpp',
  'faults/trial.cpp',
  dependencies: test_dep,
  override_options: ['optimization=1', 'debug=false'],
)
runner = static_library(
  'test_main',
  'support/main.cpp',
  dependencies: [test_dep, doctest_dep],
  override_options: quick_to_build,
)

subdir('plugins')
subdir('fuzz')

report_start = executable('report_start', 'core/report_start.c', dependencies: [capi_dep, dependency('dl')])

suites = {
  'core': {
    'devices': ['cpu'],
    'sources': files(
      'core/binaries.cpp',
      'core/calls.cpp',
      'core/errors.cpp',
      'core/overlap.cpp',
      'core/plugins.cpp',
      'core/tensors.cpp',
      'core/threads.cpp',
    ),
  },
  'device': {
    'devices': ['cpu', 'cuda'],
    'sources': files('device/allocator.cpp', 'device/checks.cpp', 'device/memory.cpp', 'device/streams.cpp'),
  },
  'hinge': {
    'devices': ['cpu', 'cuda'],
    'sources': files(
      'hinge/arguments.cpp',
      'hinge/cases.cpp',
      'hinge/determinism.cpp',
      'hinge/finite_differences.cpp',
      'hinge/sparse.cpp',
      'hinge/inspection.cpp',
      'hinge/set_up.cpp',
      'hinge/set_up_greedy.cpp',
      'hinge/trial.cpp',
      'hinge/worked_examples.cpp',
    ),
  },
  'sort': {
    'devices': ['cpu', 'cuda'],
    'sources': files(
      'sort/arguments.cpp',
      'sort/cases.cpp',
      'sort/primitives.cpp',
      'sort/worked_examples.cpp',
    ),
  },
  'sparse': {
    'devices': ['cpu', 'cuda'],
    'sources': files(
      'sparse/arguments.cpp',
      'sparse/cases.cpp',
      'sparse/validate.cpp',
      'sparse/worked_examples.cpp',
    ),
  },
}
suites += {
  'points': {
    'devices': ['cpu', 'cuda'],
    'sources': files(
      'points/arguments.cpp',
      'points/flex.cpp',
      'points/knn.cpp',
      'points/pool.cpp',
      'points/worked_examples.cpp',
    ),
  },
}
if has_cuda
  suites += {
    'runtime': {
      'devices': ['cuda'],
      'sources': files('cuda/devices.cpp', 'cuda/graphs.cpp', 'cuda/streams.cpp'),
      'dependencies': cuda_dep,
    },
  }
endif
suites += {
  'faults': {
    'devices': ['cpu', 'cuda'],
    'sources': files(
      'faults/concurrency.cpp',
      'faults/limits.cpp',
      'faults/memory.cpp',
      'faults/properties.cpp',
      'faults/sizes.cpp',
    ) + (has_cuda ? files('faults/graphs.cpp') : []),
    'dependencies': cuda_dep,
  },
}
# A sanitizer has its own malloc.
if get_option('b_sanitize') in ['none', []]
  suites += {'heap': {'devices': ['cpu'], 'sources': files('core/heap.cpp')}}
endif

# Tests ask for impossible amounts of memory, and the leak checker misreads plugins' thread-local storage.
sanitizer_options = {
  'ASAN_OPTIONS': 'allocator_may_return_null=1:intercept_tls_get_addr=0',
  'TSAN_OPTIONS': 'allocator_may_return_null=1:die_after_fork=0',
}

foreach name, suite : suites
  program = executable(
    'test_' + name,
    suite['sources'],
    link_with: [runner, examples, support],
    dependencies: [test_dep, doctest_dep, suite.get('dependencies', [])],
    override_options: quick_to_build,
    build_rpath: '$ORIGIN',
  )
  foreach device : suite['devices']
    test(
      name + '-' + device,
      program,
      args: '--device=' + device,
      suite: device,
      depends: [plugins, fixture_plugins, report_start],
      env: sanitizer_options,
      timeout: 600,
    )
  endforeach
endforeach

executable(
  'bench_hinge',
  'bench/hinge.cpp',
  link_with: support,
  dependencies: test_dep,
  override_options: ['optimization=1', 'debug=false'],
  build_rpath: '$ORIGIN',
)

shared_library('repeat_call', 'bench/repeat_call.cpp', dependencies: sorus_dep, build_rpath: '$ORIGIN/..')

if has_cuda
  shared_library('cub_peer', 'bench/cub_peer.cu', dependencies: cuda_dep, build_by_default: false)
endif
