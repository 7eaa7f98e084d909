# Writes docs/options.md: build/tests/options_page > docs/options.md
add_executable(options_page options_page.c)
target_link_libraries(options_page PRIVATE cc_config)

add_library(config_fixture STATIC config_fixture.c)
target_link_libraries(config_fixture PUBLIC cc_config test_support)

cudacluster_test(config_values SOURCES test_values.c USES config_fixture)
cudacluster_test(config_resolve SOURCES test_resolve.c USES config_fixture)
cudacluster_test(config_file SOURCES test_file.c USES config_fixture)
cudacluster_test(config_command_line SOURCES test_command_line.c USES config_fixture)
cudacluster_test(config_locale SOURCES test_locale.c USES config_fixture)
cudacluster_test(config_documents SOURCES test_documents.c USES config_fixture DEPENDS options_page)
