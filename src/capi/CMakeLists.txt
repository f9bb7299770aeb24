target_sources(tokendraw PRIVATE
  compaction.cpp
  decoder.cpp
  edge.cpp
  output_buffers.cpp
  request.cpp
  sample.cpp
  views.cpp)
