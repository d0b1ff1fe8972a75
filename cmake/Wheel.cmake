# What the wheel's build changes in every target. packaging/CMakeLists.txt has its own targets.

# The core is a shared library there. The linker's version scripts say what each file exports.
set(CMAKE_CXX_VISIBILITY_PRESET default)
add_compile_options(-fno-semantic-interposition)

# The systems that the wheel is for have an older libstdc++ than the compiler needs, and a second
# shared one would have its symbols mixed with theirs.
add_link_options(-static-libstdc++ LINKER:--as-needed,--gc-sections,-Bsymbolic)
# Their libgcc_s lacks the conversions of _Float16, so arithmetic comes from the static library.
link_libraries($<BUILD_LOCAL_INTERFACE:gcc>)
