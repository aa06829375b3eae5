foveal_add_layer(cuda
  SOURCES
    attention.cpp backend.cpp cublaslt.cpp cudnn.cpp device.cpp fuse_training.cpp library.cpp lower.cpp
    norm_passes.cpp product.cpp queue.cpp self_check.cpp storage.cpp tuner.cpp weight_gradient.cpp
    kernels/architecture.cu kernels/dot_product.cu kernels/flash_attention.cu kernels/flash_gradient.cu
    kernels/layer_norm_gradient.cu kernels/map.cu kernels/reduce.cu kernels/tile_product.cu kernels/training.cu
  USES foveal_runtime CUDA::cudart_static ${CMAKE_DL_LIBS})
# Kernels call the constexpr code of graph/random.h.
set_source_files_properties(kernels/map.cu PROPERTIES COMPILE_OPTIONS --expt-relaxed-constexpr)
target_include_directories(foveal_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_compile_definitions(foveal_cuda
  PUBLIC FOVEAL_CUDA
  PRIVATE FOVEAL_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
