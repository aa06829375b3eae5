foveal_add_layer(nn SOURCES module.cpp program.cpp
    attention.cpp checks.cpp gates.cpp layers.cpp patch_embedding.cpp resampling.cpp transformer.cpp USES foveal_backends)
