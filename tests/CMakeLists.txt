find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(unittests)
if(TOKENDRAW_EXAMPLES)
  add_subdirectory(examples)
endif()
