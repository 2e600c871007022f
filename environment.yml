# What `make test` needs besides a C++ compiler and nvcc.
channels: [conda-forge]
dependencies:
  - python=3.12
  - meson>=1.4
  - ninja
  - cmake # finds the dlpack package
  - pkg-config
  - dlpack>=1.2
  - doctest
  - julia>=1.10
  - mypy=1.20
  - pytest
  - numpy>=2.1
  - pytorch-cpu
  - jax
  - scipy
  - scikit-learn
