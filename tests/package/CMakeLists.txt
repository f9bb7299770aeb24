# These build the library again, without CUDA, and take minutes.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME package_pytest
  COMMAND Python3::Interpreter -m pytest -q -rs --durations=0 ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(package_pytest PROPERTIES
  ENVIRONMENT TOKENDRAW_BUILD=${PROJECT_BINARY_DIR}
  LABELS "pytest;package")
if(TOKENDRAW_CUDA)
  set_tests_properties(package_pytest PROPERTIES
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CUDAToolkit_BIN_DIR})
endif()
