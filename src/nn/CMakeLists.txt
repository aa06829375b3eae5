foveal_add_layer(nn
  SOURCES attention.cpp checks.cpp conv_unit.cpp data_parallel.cpp gates.cpp layers.cpp loss.cpp module.cpp
          muon.cpp patch_embedding.cpp program.cpp resampling.cpp taps.cpp trainer.cpp training_graph.cpp
          training_memory.cpp transformer.cpp
  USES foveal_backends)
