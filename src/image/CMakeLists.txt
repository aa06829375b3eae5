foveal_add_layer(image
  SOURCES augment.cpp decoder.cpp encode.cpp exif.cpp formats.cpp image.cpp jpeg.cpp libvips.cpp preprocess.cpp
          resampler.cpp samples.cpp taps.cpp
  USES foveal_core)
# libvips is opened at run time. Naming it here gives its headers, its folder and GObject.
target_link_libraries(foveal_image PRIVATE JPEG::JPEG PkgConfig::VIPS ${CMAKE_DL_LIBS})
foveal_add_vector_sources(foveal_image resample_kernels.cpp)
