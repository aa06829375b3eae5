find_package(GTest REQUIRED)

# foveal_add_test(NAME SOURCES file... USES target...) makes the GoogleTest program NAME_test.
function(foveal_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name}_test ${arg_SOURCES})
  foveal_configure(${name}_test)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_test PRIVATE FOVEAL_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  # Test code is slow to optimise and does little of the work.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

add_subdirectory(core)
add_subdirectory(backends)
add_subdirectory(engine)
add_subdirectory(layers)
add_subdirectory(training)

if(NOT FOVEAL_ENGINE_ONLY)
  add_subdirectory(checkpoint)
  add_subdirectory(image)
  add_subdirectory(data)
  add_subdirectory(batches)
  add_subdirectory(tasks)
  add_subdirectory(train)
endif()
