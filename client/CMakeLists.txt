cudacluster_library(cc_client
    SOURCES api/client.c api/collective.c
            api/completion.c api/futures.c api/get.c api/inquiries.c api/kernel.c
            api/properties.c api/put.c api/scaling.c api/share.c api/snapshot.c api/submit.c
            api/task_spec.c api/trace.c
            embed/cluster.c embed/hosted_worker.c embed/member_calls.c embed/pool_calls.c
            embed/task_client.c
            io/fetch.c io/loop.c io/peers.c io/progress.c io/put_source.c io/stages.c
            recording/launch.c recording/recording.c recording/segments.c recording/upload.c
            state/future_table.c state/outbox.c state/process_exit.c state/process_init.c
            state/process_placement.c state/requests.c state/transfer.c state/watcher.c
            state/worker_table.c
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

# A plugin's functions may be clients, so the worker's program has the public functions too.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/worker_exports.list)
target_sources(cudacluster-worker PRIVATE
    $<TARGET_OBJECTS:cc_base> $<TARGET_OBJECTS:cc_config> $<TARGET_OBJECTS:cc_client>)
target_link_libraries(cudacluster-worker PRIVATE cc_client)
target_link_options(cudacluster-worker PRIVATE LINKER:--dynamic-list=${exports})

add_subdirectory(cli)
