foveal_add_layer(image
  SOURCES augment.cpp decoder.cpp formats.cpp image.cpp libvips.cpp preprocess.cpp resampler.cpp samples.cpp
          taps.cpp
  USES foveal_core)
target_link_libraries(foveal_image PRIVATE PkgConfig::VIPS ${CMAKE_DL_LIBS})
foveal_add_vector_sources(foveal_image resample_kernels.cpp)
