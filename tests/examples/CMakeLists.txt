add_executable(gpt2_tests
  config_test.cpp
  model_test.cpp
  safetensors_test.cpp
  tokenizer_test.cpp
  utf8_stream_test.cpp)
tokendraw_target_defaults(gpt2_tests)
target_link_libraries(gpt2_tests PRIVATE gpt2 GTest::gmock GTest::gtest_main)
gtest_discover_tests(gpt2_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)

# It needs requirements-test.txt. One process runs all files, as importing torch is slow.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME examples_pytest
  COMMAND Python3::Interpreter -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(examples_pytest PROPERTIES
  ENVIRONMENT TOKENDRAW_BIN=$<TARGET_FILE_DIR:generate>
  LABELS pytest)
