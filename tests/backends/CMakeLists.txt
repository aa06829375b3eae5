foveal_add_test(ops SOURCES cases.cpp ops_test.cpp USES foveal_backends foveal_reference)
