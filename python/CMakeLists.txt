find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module GLOBAL)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# With this folder on PYTHONPATH, the build can be imported without installing it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tokendraw)

# Adds the extension module tokendraw.<name>, from the sources that follow.
function(add_extension target name library)
  nanobind_add_module(${target} NOMINSIZE NB_SUPPRESS_WARNINGS
    native/call.cpp native/gpu.cpp native/runtime.cpp ${ARGN})
  tokendraw_target_defaults(${target})
  target_link_libraries(${target} PRIVATE ${library})
  if(TOKENDRAW_CUDA)
    target_link_libraries(${target} PRIVATE CUDA::cudart_static)
  endif()
  # Another copy of the library or of the CUDA runtime in the process must not bind to ours.
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  # Python may have loaded an older libstdc++, and no manylinux wheel may ask for GCC 16's. The
  # same goes for libgcc's arithmetic, but its unwinder must stay shared.
  target_link_options(${target} PRIVATE -static-libstdc++)
  target_link_libraries(${target} PRIVATE tokendraw::tokendraw gcc)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${package}
    INSTALL_RPATH_USE_LINK_PATH ON)
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION tokendraw)
  endif()
endfunction()

add_extension(tokendraw_python _native tokendraw::tokendraw
  native/accept_tokens.cpp
  native/arrays.cpp
  native/beams.cpp
  native/compaction.cpp
  native/decoder.cpp
  native/module.cpp
  native/results.cpp
  native/sample.cpp)
target_compile_definitions(tokendraw_python PRIVATE TOKENDRAW_VERSION="${PROJECT_VERSION}")

if(TARGET tokendraw::ops)
  add_extension(tokendraw_python_ops _ops tokendraw::ops native/ops.cpp)
endif()

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS tokendraw/*.py tokendraw/*.pyi tokendraw/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
