include(${PROJECT_SOURCE_DIR}/3rdparty/examples.cmake)

add_subdirectory(gpt2)
add_subdirectory(generate)
add_subdirectory(server)
add_subdirectory(tensor_map)
