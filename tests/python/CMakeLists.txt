# It needs requirements-test.txt. One process runs all files, as importing torch is slow.
add_test(NAME python_pytest
  COMMAND Python::Interpreter -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python_pytest PROPERTIES
  ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python
  LABELS pytest)
