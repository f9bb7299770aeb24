add_executable(tensor_map main.cpp)
tokendraw_target_defaults(tensor_map)
target_link_libraries(tensor_map PRIVATE tokendraw::tokendraw CLI11::CLI11)
