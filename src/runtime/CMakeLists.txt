foveal_add_layer(runtime SOURCES arena.cpp constants.cpp host_backend.cpp plan.cpp profiler.cpp USES foveal_passes)
