# The language level, warnings and TOKENDRAW_CUDA (0 or 1) for one of this project's targets.
function(tokendraw_target_defaults target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_definitions(${target} PRIVATE TOKENDRAW_CUDA=$<BOOL:${TOKENDRAW_CUDA}>)
  # CMake 3.25 does not know CUDA_STANDARD 20.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr;-Xcompiler=-Wall,-Wextra>")
  if(TOKENDRAW_WERROR)
    set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ON)
  endif()
endfunction()
