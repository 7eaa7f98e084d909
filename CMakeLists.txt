cmake_minimum_required(VERSION 3.24)
project(cudacluster VERSION 0.1.0 LANGUAGES C DESCRIPTION "A GPU cluster runtime")

option(CUDACLUSTER_CUDA "Build the CUDA back end if the CUDA Toolkit is found" ON)
option(CUDACLUSTER_PYTHON "Build the Python package's modules if Python's headers are found"
       ${PROJECT_IS_TOP_LEVEL})
option(CUDACLUSTER_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(CUDACLUSTER_EXAMPLES "Build the examples, as the tests also do" ${PROJECT_IS_TOP_LEVEL})
option(CUDACLUSTER_MANUAL "Make man pages, by running the programs" ${PROJECT_IS_TOP_LEVEL})
option(CUDACLUSTER_WERROR "Treat compiler warnings as errors" OFF)
set(CUDACLUSTER_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")
set(CUDACLUSTER_UCX_ROOT "" CACHE PATH "The prefix of the UCX to use; by default pkg-config's")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()

# The build tree has the layout of an installed one, so programs find each other in both.
# The generator expressions keep CMake from adding a folder for each configuration.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/bin>)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/lib>)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for libraries outside the loader's search path
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
set(warnings -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
             -Wno-missing-field-initializers) # zero is the default throughout
if(CUDACLUSTER_WERROR)
    list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${warnings}>")
if(CUDACLUSTER_SANITIZE)
    set(sanitize -fsanitize=${CUDACLUSTER_SANITIZE} -fno-sanitize-recover=all
                 -fno-omit-frame-pointer
                 $<$<NOT:$<CONFIG:Debug>>:-O1> $<$<NOT:$<CONFIG:Debug>>:-g1>) # These compile faster.
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitize};-UNDEBUG>") # with asserts
    add_link_options(-fsanitize=${CUDACLUSTER_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq>=4.3)
# CMake takes an -isystem flag for an include folder, but only when it first configures a tree. With
# the cache's values from the start, the second time does not rebuild every user of libzmq.
set_target_properties(PkgConfig::ZMQ PROPERTIES
    INTERFACE_COMPILE_OPTIONS "$CACHE{ZMQ_CFLAGS_OTHER}"
    INTERFACE_INCLUDE_DIRECTORIES "$CACHE{ZMQ_INCLUDE_DIRS}")
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8) # only its header
pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET msgpack-c msgpack)
# Conda's linker looks for the libraries that our shared library needs only below its sysroot.
if(EXISTS ${ZMQ_PREFIX}/conda-meta)
    add_link_options(LINKER:-rpath-link,${ZMQ_LIBDIR})
endif()

# UCX is opened at run time: the build takes only its headers, and notes where it lies. A chosen
# prefix is read directly, since the pkg-config file of a UCX that was moved names the old place.
if(CUDACLUSTER_UCX_ROOT)
    file(GLOB ucx_library ${CUDACLUSTER_UCX_ROOT}/lib*/libucp.so.0)
    if(NOT ucx_library OR NOT EXISTS ${CUDACLUSTER_UCX_ROOT}/include/ucp/api/ucp.h)
        message(FATAL_ERROR "${CUDACLUSTER_UCX_ROOT} lacks include/ucp or lib/libucp.so.0")
    endif()
    list(GET ucx_library 0 ucx_library)
    cmake_path(GET ucx_library PARENT_PATH UCX_LIBDIR)
    set(UCX_INCLUDE_DIRS ${CUDACLUSTER_UCX_ROOT}/include)
else()
    pkg_check_modules(UCX REQUIRED ucx>=1.13)
endif()
set(CUDACLUSTER_UCX_LIBDIR ${UCX_LIBDIR} CACHE INTERNAL "Where a bundle takes UCX from")

set(CUDACLUSTER_HAVE_CUDA OFF)
if(CUDACLUSTER_CUDA)
    find_package(CUDAToolkit 12 QUIET)
endif()
if(CUDACLUSTER_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(CUDACLUSTER_HAVE_CUDA ON)
else()
    message(NOTICE "cudacluster: building without the CUDA Toolkit (12 or later), so clusters "
                   "from this build have host workers only")
endif()

# The product itself has no kernels.
if(CUDACLUSTER_HAVE_CUDA AND (CUDACLUSTER_EXAMPLES OR CUDACLUSTER_TESTS))
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
        set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90-real)
        if(CUDACLUSTER_SANITIZE)
            set(CMAKE_CUDA_ARCHITECTURES 75-virtual) # kernels are not instrumented
        endif()
    endif()
    set(CMAKE_CUDA_STANDARD 17)
    set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
    enable_language(CUDA)
endif()

add_library(cc_headers INTERFACE)
add_library(cudacluster::headers ALIAS cc_headers)
set_target_properties(cc_headers PROPERTIES EXPORT_NAME headers)
target_include_directories(cc_headers INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

# A static library. Includes give the path from the root, and `./dev lint` checks their direction.
function(cudacluster_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
    add_library(${name} STATIC ${arg_SOURCES})
    target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
    target_link_libraries(${name} PUBLIC ${arg_USES})
endfunction()

add_subdirectory(common/base)
add_subdirectory(common/os)
add_subdirectory(config)
add_subdirectory(common/protocol)
add_subdirectory(common/channel)
add_subdirectory(common/zmq)
add_subdirectory(common/device)
add_subdirectory(common/transport)
add_subdirectory(common/peer)
add_subdirectory(worker/launcher)
add_subdirectory(worker/memory)
add_subdirectory(worker/collectives)
add_subdirectory(worker)
add_subdirectory(scheduler)
add_subdirectory(client)
add_subdirectory(python/extension)
add_subdirectory(config/install)

if(CUDACLUSTER_EXAMPLES OR CUDACLUSTER_TESTS)
    add_subdirectory(examples)
endif()

if(CUDACLUSTER_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
