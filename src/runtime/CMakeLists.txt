foveal_add_layer(runtime SOURCES arena.cpp constants.cpp host_backend.cpp plan.cpp USES foveal_passes)
