cudacluster_library(cc_client
    SOURCES application.c client.c client_thread.c cluster.c completion.c courier.c direct.c
            fetch.c futures.c get.c hosted_worker.c kernel.c own_place.c parcel.c pieces.c
            process_exit.c put.c records.c requests.c roster.c steering.c submission.c submit.c
            trace.c watcher.c
    USES cc_assigned_worker cc_launcher cc_local_cluster cc_worker)

# libcudacluster. The public functions lie in these three; the rest comes in as they need it.
add_library(cudacluster SHARED
    $<TARGET_OBJECTS:cc_base> $<TARGET_OBJECTS:cc_config> $<TARGET_OBJECTS:cc_client>)
add_library(cudacluster::cudacluster ALIAS cudacluster)
target_link_libraries(cudacluster PUBLIC cc_headers PRIVATE cc_client)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/cudacluster.map)
# It outlasts dlclose(), as UCX does, which holds our log handler.
target_link_options(cudacluster PRIVATE LINKER:--version-script=${version_script},-z,nodelete)
set_target_properties(cudacluster PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${version_script})
add_dependencies(cudacluster cudacluster-worker)

add_subdirectory(cli)
