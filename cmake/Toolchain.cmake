# Compiler settings that every target shares.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Hidden, so that our symbols never meet another copy of Arrow's in a Python process.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

if(PQFEED_SANITIZE)
  # The vptr check opens a pipe, and so raises false alarms in tests that use up the descriptors.
  add_compile_options(-fsanitize=${PQFEED_SANITIZE} -fno-sanitize-recover=all -fno-sanitize=vptr)
  add_link_options(-fsanitize=${PQFEED_SANITIZE})
endif()

find_package(Threads REQUIRED)

if(CMAKE_UNITY_BUILD)
  # GCC takes a source that a unity file includes for a header, where this warning would be right.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
