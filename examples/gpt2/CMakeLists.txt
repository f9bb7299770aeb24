add_library(gpt2 STATIC
  config.cpp
  cpu_ops.cpp
  file.cpp
  hub.cpp
  json_fields.cpp
  model.cpp
  safetensors.cpp
  tokenizer.cpp
  utf8_stream.cpp
  vocabulary.cpp
  weights.cpp
  word_splitter.cpp)
tokendraw_target_defaults(gpt2)
target_include_directories(gpt2 PUBLIC ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(gpt2
  PUBLIC tokendraw::lm_head nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::openblas PkgConfig::pcre2)
if(TOKENDRAW_CUDA)
  target_sources(gpt2 PRIVATE cuda_ops.cu)
  target_link_libraries(gpt2 PRIVATE CUDA::cublasLt CUDA::cudart_static)
endif()

add_executable(record_logits record_logits.cpp)
tokendraw_target_defaults(record_logits)
target_link_libraries(record_logits PRIVATE gpt2 CLI11::CLI11)
