# What builds the wheel, in an environment of its own. A package that is named without a version
# has the one in ../environment.yml.
dependencies:
  # The oldest glibc that Arrow's and NumPy's own wheels run on.
  - sysroot_linux-64=2.28
  # The last build without libpsl, which would bring in ICU and need a newer libstdc++ than glibc
  # 2.28's systems have. The shared yaml-cpp would need that too.
  - libcurl=8.21.0=*_1
  - yaml-cpp-static=0.8
  - auditwheel=6
  - patchelf
  - wheel
  - scikit-build-core=1.1
  - gxx
  - cmake
  - ninja
  - ccache
  - openssl
  - aws-c-auth
  - azure-identity-cpp
  - pugixml
  - cli11
  - nlohmann_json
  - fmt
  - hdrhistogram-c
  - xxhash
  - inja
  - openmpi
  - zlib
  - zstd
  - lz4-c
  - brotli
  - libdeflate
  - libhwy
  - python
  - pip
  - nanobind
  - numpy
