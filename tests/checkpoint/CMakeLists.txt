foveal_add_test(checkpoint SOURCES families_test.cpp files_test.cpp USES foveal_checkpoint foveal_image)
