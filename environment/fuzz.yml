# Clang and libFuzzer, for tests/fuzz/run.
dependencies:
  - clangxx=22
  - compiler-rt=22
