add_executable(generate
  cached_model.cpp
  decode.cpp
  drafter.cpp
  main.cpp
  options.cpp
  report.cpp
  requests.cpp
  speculate.cpp)
tokendraw_target_defaults(generate)
target_link_libraries(generate PRIVATE gpt2 CLI11::CLI11)
