target_sources(tokendraw PRIVATE
  beams.cpp
  compaction.cpp
  decoder.cpp
  edge.cpp
  output_buffers.cpp
  request.cpp
  sample.cpp
  views.cpp)
