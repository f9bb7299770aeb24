add_executable(tokendraw_tests
  support/beam_reference.cpp
  support/cases.cpp
  support/reference.cpp
  support/rig.cpp
  accept_tokens_test.cpp
  arithmetic_test.cpp
  beam_forward_test.cpp
  beam_test.cpp
  compaction_copy_test.cpp
  compaction_search_test.cpp
  cpu_test.cpp
  forward_test.cpp
  memory_test.cpp
  refusal_test.cpp
  rejection_test.cpp
  sample_edge_test.cpp
  sample_test.cpp
  shard_test.cpp
  step_test.cpp
  tensor_test.cpp
  token_match_test.cpp
  traffic_test.cpp)
tokendraw_target_defaults(tokendraw_tests)
target_include_directories(tokendraw_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(tokendraw_tests PRIVATE -O1 -ffp-contract=off)
target_link_libraries(tokendraw_tests
  PRIVATE tokendraw::tokendraw GTest::gmock GTest::gtest_main hwy::hwy)

if(TOKENDRAW_CUDA)
  target_sources(tokendraw_tests PRIVATE
    support/kernel_choice.cpp cuda_agreement_test.cpp cuda_soak_test.cpp cuda_stream_test.cpp)
  target_link_libraries(tokendraw_tests PRIVATE CUDA::cudart_static)
  add_test(NAME cuda_tile_kernel_only COMMAND tokendraw_tests --gtest_filter=*/cuda:Cuda*-*AtScale*)
  set_tests_properties(cuda_tile_kernel_only PROPERTIES ENVIRONMENT TOKENDRAW_TILE_KERNEL_ONLY=1)
endif()

gtest_discover_tests(tokendraw_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)

# A program of its own, because it replaces `operator new`.
add_executable(heap_tests support/failing_heap.cpp support/rig.cpp heap_test.cpp)
tokendraw_target_defaults(heap_tests)
target_include_directories(heap_tests PRIVATE .)
target_compile_options(heap_tests PRIVATE -O1)
target_link_libraries(heap_tests PRIVATE tokendraw::tokendraw GTest::gmock GTest::gtest_main)
gtest_discover_tests(heap_tests DISCOVERY_MODE PRE_TEST)
