foveal_add_layer(ops
  SOURCES attention.cpp checks.cpp elementwise.cpp linear.cpp movement.cpp normalization.cpp reduction.cpp
          sliding.cpp
  USES foveal_graph)
