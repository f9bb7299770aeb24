add_executable(generate
  beams.cpp
  cached_model.cpp
  decode.cpp
  drafter.cpp
  main.cpp
  options.cpp
  report.cpp
  requests.cpp
  speculate.cpp
  target.cpp)
tokendraw_target_defaults(generate)
target_link_libraries(generate PRIVATE gpt2 CLI11::CLI11)

if(TARGET tokendraw::mpi)
  target_sources(generate PRIVATE ranks.cpp)
  target_link_libraries(generate PRIVATE tokendraw::mpi)
  set_source_files_properties(ranks.cpp PROPERTIES COMPILE_DEFINITIONS OMPI_SKIP_MPICXX)
endif()
target_compile_definitions(generate PRIVATE GENERATE_MPI=$<TARGET_EXISTS:tokendraw::mpi>)
