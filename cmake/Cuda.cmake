# The toolkit's runtime is linked statically and opens the driver when it is first called. cuBLASLt and cuDNN
# are opened on demand, so only their headers are needed here.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)
# The newest that nvcc has. Headers that a .cu file includes must keep to it.
set(CMAKE_CUDA_STANDARD 20)
find_package(CUDAToolkit 13.0 REQUIRED)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
