# Provides pqfeed::codecs, the compression libraries. Few of them ship CMake files everywhere, so
# each is found by its header and its name. Installed beside pqfeed-config.cmake, which includes it.
if(TARGET pqfeed::codecs)
  return()
endif()

add_library(pqfeed::codecs INTERFACE IMPORTED GLOBAL)
block()
  set(names zstd lz4 brotlidec deflate z)
  set(headers zstd.h lz4.h brotli/decode.h libdeflate.h zlib.h)
  foreach(name header IN ZIP_LISTS names headers)
    find_library(PQFEED_${name}_LIBRARY ${name} HINTS ${PQFEED_CODEC_HINTS} REQUIRED)
    target_link_libraries(pqfeed::codecs INTERFACE ${PQFEED_${name}_LIBRARY})
    if(NOT PQFEED_CODEC_HINTS)
      find_path(PQFEED_${name}_INCLUDE ${header} REQUIRED)
      target_include_directories(pqfeed::codecs INTERFACE ${PQFEED_${name}_INCLUDE})
    endif()
  endforeach()
endblock()
