add_executable(server api.cpp choice.cpp engine.cpp main.cpp parse.cpp reply.cpp)
tokendraw_target_defaults(server)
target_link_libraries(server PRIVATE gpt2 CLI11::CLI11 PkgConfig::httplib)
