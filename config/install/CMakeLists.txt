# What `cmake --install`, CPack and a wheel hold. The folders are not GNUInstallDirs': the library
# finds its worker program at ../bin, so that an installed tree can be moved.
set(programs cudacluster_cli cudacluster-scheduler cudacluster-worker)

install(TARGETS ${programs} DESTINATION bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/cudacluster DESTINATION include)

if(SKBUILD_PROJECT_NAME STREQUAL "cudacluster")
    # A wheel cannot hold links, so the library gets only the name that it is loaded by.
    set_target_properties(cudacluster PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
    install(TARGETS cudacluster LIBRARY DESTINATION lib NAMELINK_SKIP)
    install(TARGETS ${programs} DESTINATION ${SKBUILD_SCRIPTS_DIR})
    return()
endif()

install(TARGETS cudacluster cc_headers EXPORT cudacluster LIBRARY DESTINATION lib)
install(EXPORT cudacluster NAMESPACE cudacluster:: FILE cudacluster-config.cmake
        DESTINATION lib/cmake/cudacluster)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(cudacluster-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cudacluster-config-version.cmake
        DESTINATION lib/cmake/cudacluster)

configure_file(cudacluster.pc.in cudacluster.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cudacluster.pc DESTINATION lib/pkgconfig)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/config/ DESTINATION share/cudacluster
        FILES_MATCHING PATTERN *.yaml PATTERN install EXCLUDE PATTERN deploy EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/config/deploy DESTINATION share/cudacluster
        USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/cudacluster)

if(CUDACLUSTER_MANUAL AND NOT CMAKE_CROSSCOMPILING AND NOT CUDACLUSTER_SANITIZE)
    foreach(program IN LISTS programs)
        string(REPLACE _cli "" name ${program})
        set(page ${CMAKE_CURRENT_BINARY_DIR}/${name}.1)
        add_custom_command(OUTPUT ${page}
            COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/man_page.sh $<TARGET_FILE:${program}> ${page}
            DEPENDS ${program} man_page.sh man_page.awk
            VERBATIM)
        list(APPEND pages ${page})
    endforeach()
    add_custom_target(cudacluster_manual ALL DEPENDS ${pages})
    install(FILES ${pages} DESTINATION share/man/man1)
endif()

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR DEB)
    set(CPACK_PACKAGE_CONTACT "cudacluster maintainers" CACHE STRING "The package's maintainer")
    set(CPACK_PACKAGE_DESCRIPTION "A scheduler, a worker for each GPU, and a C library that submits
graphs of tasks to them.")
    set(CPACK_STRIP_FILES ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION science)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # also has the package run ldconfig
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
    # These are opened at run time, which dpkg-shlibdeps cannot see.
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libucx0 (>= 1.13), libmicrohttpd12 | libmicrohttpd12t64")
    include(CPack)
endif()
