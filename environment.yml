# Every dependency but the CUDA Toolkit, for machines without root or apt. ./dev installs this list
# into .deps/env, and reads it line by line: keep one package, with no spaces, on each.
name: cudacluster
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=12 # the newest that every CUDA 12 accepts
  - gxx=12
  - binutils
  - cmake>=3.24
  - ninja
  - pkg-config
  - patchelf
  - pip
  - zeromq>=4.3
  - yaml
  - libhwloc>=2.4
  - libxml2-devel # hwloc.pc asks for it
  - jansson
  - msgpack-c
  - xxhash>=0.8
  - ucx>=1.13
  - libmicrohttpd
  - check
