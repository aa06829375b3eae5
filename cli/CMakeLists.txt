add_executable(foveal_cli
  arguments.cpp bench.cpp columns.cpp console.cpp embed.cpp eval.cpp explain.cpp info.cpp layer_table.cpp
  main.cpp npy.cpp predict.cpp progress.cpp signals.cpp text.cpp train.cpp)
foveal_configure(foveal_cli)
target_compile_definitions(foveal_cli PRIVATE FOVEAL_VERSION="${PROJECT_VERSION}" FOVEAL_BUILD_TYPE="$<CONFIG>"
                           FOVEAL_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_link_libraries(foveal_cli PRIVATE foveal_tasks CLI11::CLI11 nlohmann_json::nlohmann_json)
target_link_options(foveal_cli PRIVATE LINKER:--as-needed)
set_target_properties(foveal_cli PROPERTIES OUTPUT_NAME foveal RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
