# A project of its own that uses tokendraw. Copy this folder to start yours.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES C CXX)

set(TOKENDRAW_GIT_URL "" CACHE STRING "Build tokendraw from here instead of finding it installed")
set(TOKENDRAW_GIT_TAG main CACHE STRING "The branch, tag or commit to build")

if(TOKENDRAW_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(tokendraw GIT_REPOSITORY ${TOKENDRAW_GIT_URL} GIT_TAG ${TOKENDRAW_GIT_TAG})
  FetchContent_MakeAvailable(tokendraw)
else()
  find_package(tokendraw 0.1 REQUIRED)
endif()

enable_testing()
foreach(language IN ITEMS c cpp)
  add_executable(count_${language} count.${language})
  target_link_libraries(count_${language} PRIVATE tokendraw::tokendraw)
  add_test(NAME count_${language} COMMAND count_${language})
  set_tests_properties(count_${language} PROPERTIES PASS_REGULAR_EXPRESSION "^3 4 6 7 END_ID\n$")
endforeach()
set_target_properties(count_c PROPERTIES C_STANDARD 23 C_EXTENSIONS OFF)
