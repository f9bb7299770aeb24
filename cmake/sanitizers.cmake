# Instruments every target, for the tests and the fuzzers.
if(TOKENDRAW_CUDA)
  message(FATAL_ERROR "TOKENDRAW_SANITIZE and TOKENDRAW_FUZZ need TOKENDRAW_CUDA off")
endif()

set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
add_compile_options(${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})
# Checked loops cannot be vectorised, which Clang would report.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

if(TOKENDRAW_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "TOKENDRAW_FUZZ needs Clang, for libFuzzer")
  endif()
  # Tracing comparisons would slow the loops over logits, and so the tests, several times.
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp)
endif()
