# What `make test` needs besides GCC and nvcc.
channels: [conda-forge]
dependencies:
  - python=3.12
  - meson>=1.12
  - ninja
  - cmake>=4.4 # finds the dlpack package
  - pkg-config
  - dlpack>=1.3
  - doctest>=2.5
  - julia>=1.12
  - pytest
  - numpy>=2.1
  - pytorch-cpu
  - jax
  - scipy
  - scikit-learn
  - pip
  - pip: [mypy==2.5.*]
