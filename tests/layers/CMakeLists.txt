foveal_add_test(layers SOURCES layers_test.cpp USES foveal_models)
