# Provides Arrow::arrow_shared and Parquet::parquet_shared: from an installed Arrow, or, when pip
# builds us and there is none, from the pyarrow wheel.
set(PQFEED_ARROW_VERSION 25)

if(NOT SKBUILD)
  find_package(Arrow ${PQFEED_ARROW_VERSION} REQUIRED)
  find_package(Parquet ${PQFEED_ARROW_VERSION} REQUIRED)
  return()
endif()

find_package(Parquet ${PQFEED_ARROW_VERSION} QUIET)
if(Parquet_FOUND)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import pyarrow; print(pyarrow.__path__[0])"
  OUTPUT_VARIABLE PQFEED_PYARROW_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)

function(pqfeed_import_from_pyarrow target name)
  set(library ${PQFEED_PYARROW_DIR}/lib${name}.so.${PQFEED_ARROW_VERSION}00)
  if(NOT EXISTS ${library})
    message(FATAL_ERROR
      "pqfeed needs Arrow ${PQFEED_ARROW_VERSION}.0: pip install 'pyarrow==${PQFEED_ARROW_VERSION}.0.*'")
  endif()
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${library}
    INTERFACE_INCLUDE_DIRECTORIES ${PQFEED_PYARROW_DIR}/include)
endfunction()

pqfeed_import_from_pyarrow(Arrow::arrow_shared arrow)
pqfeed_import_from_pyarrow(Parquet::parquet_shared parquet)
message(STATUS "Using the Arrow inside ${PQFEED_PYARROW_DIR}")
