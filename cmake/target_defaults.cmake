# The language level, warnings and TOKENDRAW_CUDA (0 or 1) for one of this project's targets.
function(tokendraw_target_defaults target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_SCAN_FOR_MODULES OFF)
  # nvcc goes no further than C++20, which thus also binds the headers that it reads.
  target_compile_features(${target} PRIVATE cxx_std_23 $<$<BOOL:${TOKENDRAW_CUDA}>:cuda_std_20>)
  target_compile_definitions(${target} PRIVATE TOKENDRAW_CUDA=$<BOOL:${TOKENDRAW_CUDA}>)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall,-Wextra>")
  if(TOKENDRAW_WERROR)
    set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ON)
  endif()
endfunction()
