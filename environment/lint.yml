# The checks that .ci/run makes.
dependencies:
  - clang-format=22
  - clang-tools=22
  # Holds the built-in headers that clang-tidy needs.
  - clang-22
  - ruff
  - mypy
