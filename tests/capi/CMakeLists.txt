add_executable(capi_tests
  ../unittests/support/rig.cpp
  beams_test.cpp
  compaction_test.cpp
  decoder_test.cpp
  edge_test.cpp
  memory_test.cpp
  sample_test.cpp
  speculation_test.cpp)
tokendraw_target_defaults(capi_tests)
target_include_directories(capi_tests PRIVATE ../unittests)
target_compile_options(capi_tests PRIVATE -O1)
target_link_libraries(capi_tests PRIVATE tokendraw::tokendraw GTest::gmock GTest::gtest_main)
if(TOKENDRAW_CUDA)
  target_sources(capi_tests PRIVATE cuda_stream_test.cpp)
  target_link_libraries(capi_tests PRIVATE CUDA::cudart_static)
endif()
gtest_discover_tests(capi_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)
