# Compiles the C++ snippet of README.md, whose lines after the first empty one are a function's body.
set(readme ${PROJECT_SOURCE_DIR}/README.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${readme})
file(READ ${readme} text)
if(NOT text MATCHES "```cpp\n(([^`\n]+\n)+)\n([^`]+)```")
  message(FATAL_ERROR "README.md has no C++ snippet of a head, an empty line and a body")
endif()
set(head "${CMAKE_MATCH_1}")
set(body "${CMAKE_MATCH_3}")
configure_file(snippet.cpp.in snippet.cpp @ONLY)

add_library(readme_snippet OBJECT ${CMAKE_CURRENT_BINARY_DIR}/snippet.cpp)
tokendraw_target_defaults(readme_snippet)
target_link_libraries(readme_snippet PRIVATE tokendraw::tokendraw)
