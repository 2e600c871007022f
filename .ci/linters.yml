# Pinned, since each release formats and warns a little differently.
channels: [conda-forge]
dependencies:
  - clang-format=21
  - clang-tools=21
  - ruff=0.16
  - shellcheck
