# cmake -D SOURCE=checkout -D OUTPUT=file -P Commit.cmake
# Writes a C++ source that names the checkout's commit. An unchanged file keeps its time.
set(commit "")
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=12 --exclude=*
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT}
  CONTENT "namespace pqfeed { const char* Commit() { return \"@commit@\"; } }\n" @ONLY)
