target_sources(tokendraw PRIVATE
  decoder.cpp
  edge.cpp
  output_buffers.cpp
  request.cpp
  sample.cpp
  views.cpp)
