foveal_add_layer(cuda_test_support SOURCES support.cpp USES foveal_cuda foveal_reference)
target_include_directories(foveal_cuda_test_support PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(foveal_cuda_test_support PRIVATE -O1 -fno-strict-aliasing)
target_link_libraries(ops_test PRIVATE foveal_cuda_test_support)

foveal_add_test(cuda SOURCES cuda_test.cpp USES foveal_cuda_test_support foveal_models)
