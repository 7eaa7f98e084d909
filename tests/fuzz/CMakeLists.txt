# Every build compiles the targets. One with libFuzzer, as `./dev fuzz` makes, links them.
foreach(name config messages scheduler values)
    if(CUDACLUSTER_SANITIZE MATCHES fuzzer)
        add_executable(fuzz_${name} fuzz_${name}.c)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT fuzz_${name}.c)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE cc_scheduler)
endforeach()

add_executable(fuzz_seeds seeds.c)
target_link_libraries(fuzz_seeds PRIVATE cc_protocol)
