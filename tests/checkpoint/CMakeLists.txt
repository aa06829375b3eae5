foveal_add_test(checkpoint
  SOURCES families_test.cpp files_test.cpp save_test.cpp
  USES foveal_checkpoint foveal_image)

# Lets tests/oracle/test_saving.py change and save models.
add_executable(save_probe probe.cpp)
foveal_configure(save_probe)
target_include_directories(save_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(save_probe PRIVATE FOVEAL_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_compile_options(save_probe PRIVATE -O0)
target_link_libraries(save_probe PRIVATE foveal_checkpoint foveal_image)
