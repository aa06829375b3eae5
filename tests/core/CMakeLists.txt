foveal_add_test(core SOURCES tensor_test.cpp threads_test.cpp USES foveal_core)
