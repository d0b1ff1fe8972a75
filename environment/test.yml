# What the tests compare pqfeed with, and the frameworks that they train under.
dependencies:
  - strace=7
  - polars=1
  - python-duckdb=1
  - pytorch-cpu=2
  - torchdata=0.11
  - accelerate=1
  - transformers=5
  - lightning=2
  - pillow=12
  - pytest-xdist=3
  - pytest-timeout=2
