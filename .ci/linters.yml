# Pinned, since each release formats and warns a little differently.
channels: [conda-forge]
dependencies:
  - clang=22 # for its built-in headers
  - clang-format=22
  - clang-tools=22
  - ruff=0.16
  - shellcheck
