foveal_add_layer(models SOURCES image_model.cpp resnet.cpp vision_transformer.cpp USES foveal_nn)
