foveal_add_test(explain SOURCES explain_test.cpp USES foveal_tasks)

# Lets tests/oracle/test_explanations.py read an explanation's arrays.
add_executable(explain_probe probe.cpp)
foveal_configure(explain_probe)
target_link_libraries(explain_probe PRIVATE foveal_tasks)
