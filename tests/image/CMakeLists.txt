foveal_add_test(image
  SOURCES decode_test.cpp pipeline_test.cpp
  USES foveal_image foveal_checkpoint)

# Lets tests/oracle/test_images.py run the library on files of its own.
add_executable(image_probe probe.cpp)
foveal_configure(image_probe)
target_compile_options(image_probe PRIVATE -O0)
target_link_libraries(image_probe PRIVATE foveal_image foveal_checkpoint)
