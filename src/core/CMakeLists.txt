foveal_add_layer(core
  SOURCES cores.cpp file.cpp isa.cpp memory.cpp parameter.cpp tensor.cpp thread_pool.cpp
  USES fmt::fmt Threads::Threads)
