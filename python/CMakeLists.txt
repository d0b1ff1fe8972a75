find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/pqfeed)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(pqfeed_python NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(pqfeed_python PRIVATE pqfeed_baselines Python::NumPy)
set_target_properties(pqfeed_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package})

# `python -m pqfeed` looks for the command where the wheel has it.
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../bin/pqfeed ${package}/pqfeed SYMBOLIC)

# Copies of the Python files make the build folder importable.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  pqfeed/*.py pqfeed/*.pyi pqfeed/py.typed)
foreach(file ${files})
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${package}/
    DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${file}
    COMMENT "Copying ${file}")
endforeach()
list(TRANSFORM files PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_target(pqfeed_python_files DEPENDS ${files})
add_dependencies(pqfeed_python pqfeed_python_files)
