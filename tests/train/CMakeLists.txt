foveal_add_test(train SOURCES train_test.cpp USES foveal_tasks)
