# The compiler and every library that Muster links.
name: muster-build
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_linux-64=14.4.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - pkg-config=0.29.2
  - libtorch=2.10.0=cpu_mkl*
  - libgrpc=1.78.1
  - libprotobuf=6.33.5
  - libabseil=20260107.1
  - libarrow=24.0.0
  - libparquet=24.0.0
  - libpq=18.6
  - simdjson=4.6.11
  - fast_float=8.1.0
  - libutf8proc=2.11.3
  - icu=78.3
  - uchardet=0.0.8
  - libzip=1.12.1
  - expat=2.8.5
  - libsqlite=3.54.1
  - libhwy=1.4.0
  - openssl=3.6.5
  - zlib=1.3.2
  - spdlog=1.17.0
  - prometheus-cpp=1.3.0
  - cli11=2.7.2
  - yaml-cpp=0.8.0
  - nlohmann_json=3.12.0
  - gtest=1.17.0
  - gmock=1.17.0
  - rapidcheck=2023.4.13
