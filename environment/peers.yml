# What benchmarks/compare.py uses beside the wheels that it installs for itself.
dependencies:
  - rust>=1.88
  - seaweedfs=4.18
