# Pinned, since each release formats and warns a little differently.
channels: [conda-forge]
dependencies:
  - clang=21 # for its built-in headers
  - clang-format=21
  - clang-tools=21
  - ruff=0.16
  - shellcheck
