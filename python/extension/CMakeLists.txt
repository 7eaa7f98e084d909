# The compiled parts of the Python package. They use Python's stable ABI, so one build serves every
# Python from 3.11 on, and of the library only its public headers.
# A sanitized library loads into no ordinary program, so Python could not use that build.
if(NOT CUDACLUSTER_PYTHON OR CUDACLUSTER_SANITIZE)
    return()
endif()
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND AND SKBUILD_PROJECT_NAME STREQUAL "cudacluster")
    message(FATAL_ERROR "The Python package needs Python's headers: on Debian, python3-dev")
elseif(NOT Python_FOUND)
    message(NOTICE "cudacluster: building without the headers of Python 3.11 or later, so the "
                   "Python package cannot use this build")
    return()
endif()

# The module NAME has the sources in the folder of that name, and those in common/.
function(cudacluster_extension name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c common/*.c)
    add_library(cc_python_${name} MODULE ${sources})
    target_compile_definitions(cc_python_${name} PRIVATE Py_LIMITED_API=0x030B0000)
    target_compile_options(cc_python_${name} PRIVATE -fno-plt) # Most of the code calls Python.
    target_include_directories(cc_python_${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(cc_python_${name} PRIVATE Python::Module cudacluster)
    set_target_properties(cc_python_${name} PROPERTIES
        PREFIX "" OUTPUT_NAME cudacluster_${name} SUFFIX .abi3.so INSTALL_RPATH $ORIGIN)
    install(TARGETS cc_python_${name} LIBRARY DESTINATION lib)
endfunction()

cudacluster_extension(client)
cudacluster_extension(worker)
