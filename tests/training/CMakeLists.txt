foveal_add_test(training SOURCES trainer_test.cpp USES foveal_models)
