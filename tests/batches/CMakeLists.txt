foveal_add_test(batches SOURCES batches_test.cpp report_test.cpp USES foveal_train)
