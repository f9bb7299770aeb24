# Installs the library with its CMake and pkg-config files, and sets up CPack.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_target_property(library_type tokendraw TYPE)
string(COMPARE EQUAL ${library_type} STATIC_LIBRARY is_static)

install(TARGETS tokendraw EXPORT tokendraw-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tokendraw TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tokendraw)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tokendraw)
install(EXPORT tokendraw-targets NAMESPACE tokendraw:: DESTINATION ${package_folder})
configure_package_config_file(cmake/tokendraw-config.cmake.in tokendraw-config.cmake
  INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(tokendraw-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/tokendraw-config.cmake
  ${PROJECT_BINARY_DIR}/tokendraw-config-version.cmake
  DESTINATION ${package_folder})

# Paths are relative to the .pc file, so that the package can be moved.
set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_includes ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(is_static)
  set(pc_requires "spdlog libhwy libhwy-contrib")
  set(pc_libraries "${OpenMP_CXX_FLAGS} -lstdc++ -lm")
  if(TOKENDRAW_CUDA)
    get_target_property(cudart CUDA::cudart_static IMPORTED_LOCATION)
    cmake_path(GET cudart PARENT_PATH cudart_folder)
    string(APPEND pc_libraries " -L${cudart_folder} -lcudart_static -ldl -lrt -pthread")
  endif()
endif()
configure_file(cmake/tokendraw.pc.in tokendraw.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tokendraw.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(back_end cpu)
  if(TOKENDRAW_CUDA)
    set(back_end cuda)
  endif()
  string(REPLACE _LIBRARY "" linkage ${library_type})
  string(TOLOWER ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}-${back_end}-${linkage}
    CPACK_SYSTEM_NAME)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
