# Unlike the tests themselves, this goes through every element of large tensors.
add_library(test_support STATIC support/expect.cpp)
foveal_configure(test_support)
target_include_directories(test_support PUBLIC .)
target_compile_options(test_support PRIVATE -O2)
target_link_libraries(test_support PUBLIC foveal_core GTest::gmock)

# foveal_add_test(NAME SOURCES file... USES target...) makes the GoogleTest program NAME_test.
function(foveal_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name}_test ${arg_SOURCES})
  foveal_configure(${name}_test)
  target_compile_definitions(${name}_test PRIVATE FOVEAL_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  # Test code is slow to optimise and does little of the work.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${arg_USES} test_support GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

add_subdirectory(core)
add_subdirectory(backends)
add_subdirectory(engine)
add_subdirectory(layers)
add_subdirectory(training)
if(FOVEAL_CUDA)
  add_subdirectory(cuda)
endif()

if(NOT FOVEAL_ENGINE_ONLY)
  add_subdirectory(properties)
  add_subdirectory(checkpoint)
  add_subdirectory(image)
  add_subdirectory(data)
  add_subdirectory(batches)
  add_subdirectory(tasks)
  add_subdirectory(train)
  add_subdirectory(explain)
  add_subdirectory(cli)

  # scripts/fuzz links these. They are compiled here too, so that they keep up with the code and are linted.
  add_library(fuzz_targets OBJECT fuzz/configs.cpp fuzz/headers.cpp fuzz/labels.cpp fuzz/mutate_json.cpp
                                  fuzz/tensors.cpp)
  foveal_configure(fuzz_targets)
  target_include_directories(fuzz_targets PRIVATE .)
  target_compile_definitions(fuzz_targets PRIVATE FOVEAL_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  target_compile_options(fuzz_targets PRIVATE -O0)
endif()
