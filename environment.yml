# What `make test` needs besides GCC and nvcc.
channels: [conda-forge]
dependencies:
  - python=3.13
  - meson>=1.12
  - ninja
  - cmake>=4.4 # finds the dlpack package
  - pkg-config
  - dlpack>=1.3
  - doctest>=2.5
  - julia>=1.12
  - pytest
  - numpy>=2.1
  - pytorch-cpu>=2.14
  - scipy
  - scikit-learn
  - pip
  - pip: [jax>=0.12, mypy==2.5.*] # conda-forge's JAX conflicts with its PyTorch
