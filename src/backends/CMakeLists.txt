foveal_add_layer(reference SOURCES reference/backend.cpp USES foveal_runtime)
target_compile_options(foveal_reference PRIVATE -O2)

foveal_add_layer(backends SOURCES select.cpp USES foveal_reference)
