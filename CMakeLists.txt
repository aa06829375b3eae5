cmake_minimum_required(VERSION 3.25)
project(foveal VERSION 0.1.0 LANGUAGES CXX)

option(FOVEAL_ENGINE_ONLY "Build only the engine, which needs no image codec and no network library" OFF)
option(FOVEAL_TESTS "Build the tests and examples" OFF)
option(FOVEAL_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/Layers.cmake)
include(cmake/InstructionSets.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Each layer depends only on those before it.
add_subdirectory(src/core)
add_subdirectory(src/graph)
add_subdirectory(src/ops)
add_subdirectory(src/passes)
add_subdirectory(src/runtime)
add_subdirectory(src/backends)
add_subdirectory(src/nn)
add_subdirectory(src/models)

if(NOT FOVEAL_ENGINE_ONLY)
  find_package(nlohmann_json REQUIRED)
  add_subdirectory(src/checkpoint)
  add_subdirectory(src/image)
  add_subdirectory(src/data)
  add_subdirectory(src/train)
  add_subdirectory(src/tasks)
  add_subdirectory(cli)
  add_subdirectory(bench)
endif()

# What a program that uses the library links.
add_library(foveal_library INTERFACE)
add_library(foveal::foveal ALIAS foveal_library)
target_include_directories(foveal_library INTERFACE include)
target_compile_features(foveal_library INTERFACE cxx_std_20)
target_link_libraries(foveal_library INTERFACE foveal_models $<TARGET_NAME_IF_EXISTS:foveal_tasks>)

if(FOVEAL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
