foveal_add_layer(ops
  SOURCES attention.cpp checks.cpp elementwise.cpp feature_maps.cpp gradient.cpp movement.cpp normalization.cpp
          pool.cpp product.cpp random.cpp reduction.cpp
  USES foveal_graph)
