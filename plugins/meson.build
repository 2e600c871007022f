# Vector loops may reorder only the sums that are marked for it. This needs no OpenMP runtime.
add_project_arguments('-fopenmp-simd', '-fno-trapping-math', language: 'cpp')

plugin_sources = {
  'tree': files('tree/plugin.cpp'),
  'fern': files('fern/plugin.cpp'),
  'sort': files('sort/plugin.cpp'),
  'sparse': files(
    'sparse/arguments.cpp',
    'sparse/cpu/keys.cpp',
    'sparse/cpu/merge.cpp',
    'sparse/cpu/scatter.cpp',
    'sparse/cpu/screen.cpp',
    'sparse/cpu/simple_steps.cpp',
    'sparse/plugin.cpp',
  ),
  'points': files('points/cpu/flex.cpp', 'points/cpu/knn.cpp', 'points/cpu/pool.cpp', 'points/plugin.cpp'),
}
plugins_with_primitives = ['tree', 'fern', 'sort', 'sparse', 'points']

has_cuda = add_languages('cuda', required: get_option('cuda'), native: false)
cuda_dep = declare_dependency()
if not has_cuda
  if not get_option('cuda').disabled()
    warning('nvcc is not on PATH, so this build has NO GPU SUPPORT.')
  endif
  subdir_done()
endif

cuda_architectures = get_option('architectures')
if cuda_architectures.length() == 0
  cards = run_command('sh', '-c', 'nvidia-smi --query-gpu=compute_cap --format=csv,noheader | grep -x "[0-9.]*" | sort -un', check: false)
  cuda_architectures = cards.stdout().replace('.', '').split()
endif
if cuda_architectures.length() == 0
  cuda_architectures = ['75', '80', '90']
endif

foreach architecture : cuda_architectures
  number = architecture.split('-')[0]
  codes = architecture == number ? ['sm_' + number] : []
  if architecture != number or architecture == cuda_architectures[-1]
    codes += 'compute_' + number
  endif
  foreach code : codes
    add_project_arguments('-gencode=arch=compute_@0@,code=@1@'.format(number, code), language: 'cuda')
  endforeach
endforeach
add_project_arguments('--expt-relaxed-constexpr', '-Xcompiler=-fvisibility=hidden', language: 'cuda')

cuda_dep = declare_dependency(
  compile_args: '-DSORUS_HAS_CUDA',
  dependencies: dependency('cuda', version: '>=12.5', modules: ['cudart_static'], include_type: 'system'),
)

plugin_sources += {
  'tree': plugin_sources['tree'] + files('tree/backward.cu', 'tree/kernels.cu', 'tree/linear_kernels.cu'),
  'fern': plugin_sources['fern'] + files('fern/backward.cu', 'fern/kernels.cu', 'fern/linear_kernels.cu'),
  'points': plugin_sources['points'] + files(
    'points/cuda/copy.cu',
    'points/cuda/flex.cu',
    'points/cuda/knn.cu',
    'points/cuda/pool.cu',
    'points/cuda/pool_backward.cu',
  ),
  'sparse': plugin_sources['sparse'] + files(
    'sparse/cuda/combine.cu',
    'sparse/cuda/plan.cu',
    'sparse/cuda/scatter.cu',
    'sparse/cuda/screen.cu',
    'sparse/cuda/sum.cu',
  ),
  'cuda': files(
    'cuda/copy.cu',
    'cuda/device.cpp',
    'cuda/fault_records.cpp',
    'cuda/memory.cpp',
    'cuda/plugin.cpp',
  ),
}
