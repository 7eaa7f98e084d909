cudacluster_library(test_support SOURCES main.c process.c support.c USES cc_base PkgConfig::CHECK)
target_compile_definitions(test_support PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

cudacluster_test(process SOURCES test_process.c)
