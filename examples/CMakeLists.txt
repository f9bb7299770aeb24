include(${PROJECT_SOURCE_DIR}/3rdparty/examples.cmake)

if(NOT TARGET tokendraw::lm_head)
  message(FATAL_ERROR "The examples need TOKENDRAW_LM_HEAD: turn it on, or TOKENDRAW_EXAMPLES off")
endif()

add_subdirectory(gpt2)
add_subdirectory(generate)
add_subdirectory(server)
add_subdirectory(tensor_map)
