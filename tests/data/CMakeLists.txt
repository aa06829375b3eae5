find_package(ZLIB REQUIRED)

foveal_add_test(data SOURCES data_test.cpp USES foveal_data ZLIB::ZLIB)
