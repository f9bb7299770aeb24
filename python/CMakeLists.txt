find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module GLOBAL)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tokendraw_python NOMINSIZE NB_SUPPRESS_WARNINGS
  native/accept_tokens.cpp
  native/arrays.cpp
  native/call.cpp
  native/compaction.cpp
  native/decoder.cpp
  native/gpu.cpp
  native/module.cpp
  native/results.cpp
  native/sample.cpp)
tokendraw_target_defaults(tokendraw_python)
target_compile_definitions(tokendraw_python PRIVATE TOKENDRAW_VERSION="${PROJECT_VERSION}")
target_link_libraries(tokendraw_python PRIVATE tokendraw::tokendraw)
if(TOKENDRAW_CUDA)
  target_link_libraries(tokendraw_python PRIVATE CUDA::cudart_static)
endif()
# Another copy of the library or of the CUDA runtime in the process must not bind to ours.
target_link_options(tokendraw_python PRIVATE LINKER:--exclude-libs,ALL)

# With this folder on PYTHONPATH, the build can be imported without installing it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tokendraw)
set_target_properties(tokendraw_python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS tokendraw/*.py tokendraw/*.pyi tokendraw/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS tokendraw_python LIBRARY DESTINATION tokendraw)
endif()
