# What benchmarks/compare.py uses beside the wheels that it installs for itself.
dependencies:
  - fio=3
  - rust>=1.88
  - seaweedfs=4.18
