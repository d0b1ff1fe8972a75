# The checks that .ci/run makes.
dependencies:
  - clang-format=22
  - clang-tools=22
  - ruff
  - mypy
