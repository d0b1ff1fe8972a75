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
  - pyarrow=25.0
  - pytest-xdist=3
  - pytest-timeout=2
  # conda-forge's builds of the first two are too old to tell of deletion vectors.
  - pip:
      - deltalake==1.7.*
      - pyiceberg[sql-sqlite]==0.12.*
      - datasets==5.*
