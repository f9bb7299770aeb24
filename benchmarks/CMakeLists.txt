find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)

add_executable(tokendraw_benchmark c_calls.cpp calls.cpp cpu.cpp main.cpp rows.cpp workloads.cpp)
tokendraw_target_defaults(tokendraw_benchmark)
target_link_libraries(tokendraw_benchmark
  PRIVATE tokendraw::tokendraw benchmark::benchmark CLI11::CLI11 OpenMP::OpenMP_CXX)

add_executable(compaction_benchmark compaction.cpp)
tokendraw_target_defaults(compaction_benchmark)
target_link_libraries(compaction_benchmark PRIVATE tokendraw::tokendraw CLI11::CLI11)

if(TOKENDRAW_CUDA)
  target_sources(compaction_benchmark PRIVATE one_read.cu)
  target_link_libraries(compaction_benchmark PRIVATE CUDA::cudart_static)
  target_sources(tokendraw_benchmark PRIVATE gpu.cpp host_cost.cpp one_read.cu)
  target_link_libraries(tokendraw_benchmark PRIVATE CUDA::cudart_static)
  # For the timelines alone.
  target_include_directories(tokendraw_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/src)
endif()

# The CPU peer is optional: put its prefix on CMAKE_PREFIX_PATH.
find_library(LLAMA_LIBRARY llama)
find_path(LLAMA_INCLUDE_DIR llama.h)
if(LLAMA_LIBRARY AND LLAMA_INCLUDE_DIR)
  target_sources(tokendraw_benchmark PRIVATE peers/llama_cpp.cpp)
  target_include_directories(tokendraw_benchmark SYSTEM PRIVATE ${LLAMA_INCLUDE_DIR})
  target_link_libraries(tokendraw_benchmark PRIVATE ${LLAMA_LIBRARY})
  target_compile_definitions(tokendraw_benchmark PRIVATE TOKENDRAW_LLAMA_CPP)
endif()

if(TOKENDRAW_TESTS)
  add_test(NAME benchmark_runs
    COMMAND tokendraw_benchmark --vocab-size 1000 --batches 2 --seconds 0.001)
  add_test(NAME compaction_benchmark_runs COMMAND compaction_benchmark --filter "128 x 2048")
endif()
