add_library(tokendraw
  kernels/draw/cpu/loops.cpp
  kernels/draw/cpu/row.cpp
  layers/arguments.cpp
  layers/ban_layer.cpp
  layers/batch_beams.cpp
  layers/batch_decoder.cpp
  layers/beam_layer.cpp
  layers/beam_results.cpp
  layers/compaction.cpp
  layers/compaction_copies.cpp
  layers/dynamic_decode_layer.cpp
  layers/forward_args.cpp
  layers/layer.cpp
  layers/logprobs_layer.cpp
  layers/output_buffers.cpp
  layers/penalty_layer.cpp
  layers/roster.cpp
  layers/sample.cpp
  layers/shard_layer.cpp
  layers/slot_decoder.cpp
  layers/speculation_layer.cpp
  layers/staging.cpp
  layers/stop_criteria_layer.cpp
  layers/temperature_layer.cpp
  layers/top_k_layer.cpp
  layers/top_p_layer.cpp
  utils/logger.cpp
  utils/memory.cpp
  utils/tensor.cpp
  utils/tensor_map.cpp)
add_library(tokendraw::tokendraw ALIAS tokendraw)
add_subdirectory(capi)
add_subdirectory(kernels/compaction)

if(TOKENDRAW_CUDA)
  target_sources(tokendraw PRIVATE
    kernels/draw/cuda/launch.cu
    kernels/draw/cuda/timeline.cu
    kernels/instances/bf16.cu
    kernels/instances/dispatch.cu
    kernels/instances/fp16.cu
    kernels/instances/fp32.cu
    kernels/instances/greedy_rows.cu
    kernels/instances/plain_plan.cu
    kernels/instances/plain_rows.cu
    kernels/instances/short_rows.cu
    kernels/instances/tasks.cu
    utils/gpu.cu)
  target_link_libraries(tokendraw PRIVATE CUDA::cudart_static)
  target_compile_definitions(tokendraw PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:TOKENDRAW_TIMELINES=$<BOOL:${TOKENDRAW_TIMELINES}>>)
else()
  target_sources(tokendraw PRIVATE utils/gpu_absent.cpp)
endif()

tokendraw_target_defaults(tokendraw)
set_target_properties(tokendraw PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_source_files_properties(capi/edge.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENDRAW_VERSION="${PROJECT_VERSION}")
# A shared library keeps its copy of the CUDA runtime to itself.
target_link_options(tokendraw PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(tokendraw INTERFACE cxx_std_20)
target_include_directories(tokendraw
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tokendraw PRIVATE spdlog::spdlog hwy::hwy hwy::hwy_contrib OpenMP::OpenMP_CXX)
# Tokens must not depend on the compiler's choices: it may fuse and reorder nothing.
target_compile_options(tokendraw PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math;-ffp-contract=off;-fno-math-errno;-fno-trapping-math>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--ftz=false;--prec-div=true>")
