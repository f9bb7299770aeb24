# A program for each optional target, linked as a consumer would.
cmake_minimum_required(VERSION 4.4)
project(components LANGUAGES C CXX)

find_package(tokendraw 0.1 REQUIRED COMPONENTS lm_head ops mpi OPTIONAL_COMPONENTS nccl)

foreach(source IN ITEMS lm_head.cpp ops.c mpi.cpp nccl.cpp)
  cmake_path(GET source STEM component)
  if(tokendraw_${component}_FOUND)
    add_executable(${component} ${source})
    target_link_libraries(${component} PRIVATE tokendraw::${component})
  endif()
endforeach()
