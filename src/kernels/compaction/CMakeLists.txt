if(TOKENDRAW_CUDA)
  target_sources(tokendraw PRIVATE row_copy.cu searches.cu)
endif()
