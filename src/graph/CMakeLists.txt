foveal_add_layer(graph SOURCES geometry.cpp graph.cpp trace.cpp USES foveal_core)
