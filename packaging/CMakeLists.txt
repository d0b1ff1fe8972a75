# The native files of the wheel:
#
#   libpqfeed.so        the core, without Arrow
#   libpqfeed_arrow.so  the readers that decode with Arrow, which the core loads on first use
#   _core.*.so          the module, for the stable ABI and for each older Python
#   pqfeed              the command, which is a process of its own and links everything

# Installs a target that exports nothing but the symbols named after it.
function(pqfeed_ship target)
  set(script "{ local: *; };")
  if(ARGN)
    set(script "PQFEED { global: ${ARGN}; local: *; };")
  endif()
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  file(CONFIGURE OUTPUT ${file} CONTENT "${script}\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${file})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${file})
  # auditwheel follows this to the libraries that it copies, and then replaces it.
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH $ORIGIN ${PQFEED_PYARROW_DIR})
  install(TARGETS ${target} DESTINATION pqfeed)
endfunction()

file(GLOB arrow_sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/baselines/arrow_*.cc ${PROJECT_SOURCE_DIR}/src/baselines/group_reader.cc)
file(GLOB other_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/baselines/*.cc)
list(REMOVE_ITEM other_sources ${arrow_sources})

set(layers ${PQFEED_CORE_LAYERS})
list(TRANSFORM layers PREPEND pqfeed_)
add_library(wheel_core SHARED native/load_arrow_plugin.cc ${other_sources})
set_target_properties(wheel_core PROPERTIES OUTPUT_NAME pqfeed)
target_include_directories(wheel_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(wheel_core PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,${layers}> ${CMAKE_DL_LIBS})
target_link_options(wheel_core PRIVATE LINKER:--no-undefined)
# Each file has its own libstdc++. They share its record of the exceptions in flight, so that one
# may rethrow what another has caught.
pqfeed_ship(wheel_core *6pqfeed* __cxa_get_globals __cxa_get_globals_fast)

add_library(wheel_arrow MODULE native/arrow_plugin.cc ${arrow_sources})
set_target_properties(wheel_arrow PROPERTIES OUTPUT_NAME pqfeed_arrow)
target_link_libraries(wheel_arrow PRIVATE
  wheel_core Arrow::arrow_shared Parquet::parquet_shared Threads::Threads)
target_link_options(wheel_arrow PRIVATE LINKER:--no-undefined)
pqfeed_ship(wheel_arrow kPqfeedMakeGroupReader)

pqfeed_ship(pqfeed_cli)

# nanobind's own CMake functions serve one Python a build, so this follows its nb_combined.cpp.
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
set(nanobind ${Python_SITELIB}/nanobind)
file(GLOB module_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/src/*.cc)
set_source_files_properties(${nanobind}/src/nb_combined.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-w;-fno-strict-aliasing")

function(pqfeed_add_module abi python_headers)
  set(target wheel_module_${abi})
  add_library(${target} MODULE ${module_sources} ${nanobind}/src/nb_combined.cpp)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME _core.${abi} CXX_VISIBILITY_PRESET hidden)
  target_include_directories(${target} SYSTEM PRIVATE ${python_headers}
    ${nanobind}/include ${nanobind}/ext/robin_map/include ${Python_NumPy_INCLUDE_DIRS})
  target_compile_definitions(${target} PRIVATE NDEBUG NB_COMPACT_ASSERTIONS NB_DOMAIN=pqfeed ${ARGN})
  target_link_libraries(${target} PRIVATE wheel_core Threads::Threads)
  pqfeed_ship(${target} PyInit__core)
endfunction()

# Python prefers a module that was built for its own version.
pqfeed_add_module(abi3 ${Python_INCLUDE_DIRS} Py_LIMITED_API=0x030C0000)
file(GLOB older_headers ${PQFEED_WHEEL_TOOLS}/python3.*/include/python3.*)
foreach(headers IN LISTS older_headers)
  string(REGEX MATCH "[0-9]+$" minor ${headers})
  pqfeed_add_module(cpython-3${minor}-${CMAKE_SYSTEM_PROCESSOR}-linux-gnu ${headers})
endforeach()
