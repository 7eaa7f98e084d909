cudacluster_library(cc_terminal SOURCES output/status_table.c output/terminal.c USES cc_os PkgConfig::JANSSON)

add_subdirectory(doctor)

add_executable(cudacluster_cli commands.c main.c)
set_target_properties(cudacluster_cli PROPERTIES OUTPUT_NAME cudacluster)
target_link_libraries(cudacluster_cli PRIVATE cc_client cc_doctor cc_terminal)
add_dependencies(cudacluster_cli cudacluster-worker)
