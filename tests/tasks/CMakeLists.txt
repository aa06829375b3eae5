foveal_add_test(tasks SOURCES model_test.cpp schedule_test.cpp USES foveal_tasks)
