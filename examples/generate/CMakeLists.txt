add_executable(generate decode.cpp main.cpp options.cpp report.cpp requests.cpp)
tokendraw_target_defaults(generate)
target_link_libraries(generate PRIVATE gpt2 CLI11::CLI11)
