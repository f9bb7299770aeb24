add_library(fuzz_entry OBJECT entry.cpp)
tokendraw_target_defaults(fuzz_entry)

# Adds fuzz_<name>, linked to the other arguments, and a test that runs it on `runs` inputs.
function(add_fuzzer name runs)
  add_executable(fuzz_${name} ${name}.cpp)
  tokendraw_target_defaults(fuzz_${name})
  target_compile_options(fuzz_${name} PRIVATE -Wno-missing-field-initializers)
  target_compile_definitions(fuzz_${name}
    PRIVATE SMALL_TOKENIZER="${CMAKE_CURRENT_SOURCE_DIR}/seeds/tokenizer_file/small.json")
  target_link_libraries(fuzz_${name} PRIVATE fuzz_entry ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  # Given as a folder, the seeds would be added to.
  file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
  if(seeds)
    list(JOIN seeds , seeds)
    string(PREPEND seeds -seed_inputs=)
  endif()
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${runs} -len_control=0 -timeout=60
    ${seeds})
  set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz)
endfunction()

add_fuzzer(decoder 2000 tokendraw::tokendraw)
add_fuzzer(compaction 5000 tokendraw::tokendraw)
add_fuzzer(word_lists 5000 tokendraw::tokendraw)

if(TOKENDRAW_EXAMPLES)
  add_library(json_mutator OBJECT json_mutator.cpp)
  tokendraw_target_defaults(json_mutator)
  target_link_libraries(json_mutator PRIVATE nlohmann_json::nlohmann_json)

  add_fuzzer(safetensors 2000 gpt2 json_mutator)
  add_fuzzer(tokenizer_file 500 gpt2 json_mutator)
  add_fuzzer(text 1000 gpt2)
  add_fuzzer(server_request 2000 gpt2 json_mutator)
  target_sources(fuzz_server_request PRIVATE ${PROJECT_SOURCE_DIR}/examples/server/parse.cpp)
endif()
