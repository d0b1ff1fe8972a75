# What builds and runs pqfeed, for ./run and for pip. Optional groups are in environment/.
name: pqfeed
channels:
  - conda-forge
dependencies:
  - gxx=14
  - cmake=4
  - ninja=1.13
  - ccache=4
  - mold=2
  - libarrow=25.0
  - libparquet=25.0
  - libcurl=8
  - openssl=3
  - aws-c-auth=0.10
  - azure-identity-cpp=1.13
  - pugixml=1
  - cli11=2.7
  - yaml-cpp=0.8
  - nlohmann_json=3.12
  # The version that PyTorch, in the test group, needs: adding that group then recompiles nothing.
  - fmt=12.1
  - hdrhistogram-c=0.11
  - xxhash=0.8
  - inja=3.5
  - openmpi=5.0
  - zlib=1.3
  # Only the tests and the benchmarks link it.
  - snappy=1.2
  - zstd=1.5
  - lz4-c=1.10
  - brotli=1.2
  # The version that Pillow, in the test group, needs.
  - libdeflate=1.25
  - libhwy=1.4
  - gtest=1.17
  - rapidcheck=2023.4
  - python=3.12
  - pip
  - nanobind=2.12
  - scikit-build-core=1.1
  - numpy=2
  - pyarrow-core=25.0
  - python-xxhash=3
  - pyyaml=6
  - pytest=9
