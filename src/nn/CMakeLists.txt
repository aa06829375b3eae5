foveal_add_layer(nn SOURCES module.cpp program.cpp USES foveal_backends)
