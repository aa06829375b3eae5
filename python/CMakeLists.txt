# The Python package. It can be imported from this folder of the build, and pip installs the component "python".
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_folder)
  message(FATAL_ERROR "The Python package needs nanobind:\n  ${Python_EXECUTABLE} -m pip install nanobind")
endif()
set(nanobind_DIR ${nanobind_folder})
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/foveal)
nanobind_add_module(foveal_python NB_DOMAIN foveal NB_SUPPRESS_WARNINGS PROTECT_STACK
  native/arrays.cpp native/core.cpp native/explain.cpp native/gil.cpp native/layers.cpp native/model.cpp
  native/training.cpp native/values.cpp)
foveal_configure(foveal_python)
target_compile_definitions(foveal_python PRIVATE FOVEAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(foveal_python PRIVATE foveal_tasks)
# With only its entry point visible, the module can neither take nor lend a symbol that PyTorch also defines.
target_link_options(foveal_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set_target_properties(foveal_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(foveal_python foveal_cli)

# The linter reads the list of compiler commands, and nanobind's own sources are not ours to check.
get_property(targets DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM targets foveal_python)
set_target_properties(${targets} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

file(MAKE_DIRECTORY ${package})
file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/foveal foveal/*.py foveal/*.pyi foveal/py.typed foveal/nn)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/foveal/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/foveal ${package}/_program SYMBOLIC)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS foveal/__init__.py)

if(SKBUILD)
  install(TARGETS foveal_python LIBRARY DESTINATION foveal COMPONENT python)
  # The command is the program itself, which starts sooner than Python can. `python -m foveal` runs the copy.
  install(PROGRAMS $<TARGET_FILE:foveal_cli> DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  install(PROGRAMS $<TARGET_FILE:foveal_cli> DESTINATION foveal RENAME _program COMPONENT python)
endif()
