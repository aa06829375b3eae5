foveal_add_layer(data
  SOURCES delimited.cpp folders.cpp label_matching.cpp label_table.cpp labelled_set.cpp names.cpp
          path_stream.cpp
  USES foveal_image)
